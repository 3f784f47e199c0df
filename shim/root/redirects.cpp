// The C library's calls that redirect standard error. Afterwards, nothing tells their result from a data file
// that was opened while descriptor 2 was free. Every process comes here, so nothing allocates or locks.
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "common/harmless_write.hpp"
#include "shim/loader/next_function.hpp"

namespace vramguard {
namespace {

template <class... Arguments>
int duplicate_descriptor(std::string_view name, int from, Arguments... others) {
  const auto next = reinterpret_cast<int (*)(int, Arguments...)>(next_function(name));
  if (next == nullptr) errno = ENOSYS;
  const int result = next != nullptr ? next(from, others...) : -1;
  if (result == STDERR_FILENO && from != STDERR_FILENO) note_redirected_standard_error();
  return result;
}

FILE* reopen_stream(std::string_view name, const char* path, const char* mode, FILE* stream) {
  const auto next = reinterpret_cast<decltype(&freopen)>(next_function(name));
  if (next == nullptr) errno = ENOSYS;
  FILE* result = next != nullptr ? next(path, mode, stream) : nullptr;
  if (result != nullptr && result == stderr && fileno(result) == STDERR_FILENO)
    note_redirected_standard_error();
  return result;
}

}  // namespace
}  // namespace vramguard

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): they are the C library's functions
#pragma GCC visibility push(default)
extern "C" {

int dup2(int from, int to) noexcept { return vramguard::duplicate_descriptor("dup2", from, to); }
int dup3(int from, int to, int flags) noexcept {
  return vramguard::duplicate_descriptor("dup3", from, to, flags);
}

// By their symbols, since the C library's header makes one name stand for the other.
FILE* reopen(const char* path, const char* mode, FILE* stream) __asm__("freopen");
FILE* reopen64(const char* path, const char* mode, FILE* stream) __asm__("freopen64");
FILE* reopen(const char* path, const char* mode, FILE* stream) {
  return vramguard::reopen_stream("freopen", path, mode, stream);
}
FILE* reopen64(const char* path, const char* mode, FILE* stream) {
  return vramguard::reopen_stream("freopen64", path, mode, stream);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
