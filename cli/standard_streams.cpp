#include "cli/standard_streams.hpp"

#include <fcntl.h>

#include <cstdio>
#include <cstring>
#include <ext/stdio_sync_filebuf.h>
#include <iostream>

#include "common/files.hpp"

namespace vramguard::cli {
namespace {

int first_cause = 0;

ssize_t write_output(void* /*cookie*/, const char* bytes, size_t size) {
  if (first_cause == 0) first_cause = write_all(STDOUT_FILENO, {bytes, size});
  return first_cause == 0 ? static_cast<ssize_t>(size) : 0;
}

}  // namespace

void guard_standard_streams() {
  // Writing to the stand-in fails, and a program that we become finds the stream closed, as we did.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
  FILE* output = fopencookie(nullptr, "w", {.write = write_output});
  if (output == nullptr) throw std::bad_alloc();
  stdout = output;
  if (isatty(STDOUT_FILENO) != 0) setlinebuf(stdout);
  // It is never destroyed, since `std::cout` is flushed at the very end.
  static auto* const buffer = new __gnu_cxx::stdio_sync_filebuf<char>(stdout);
  std::cout.rdbuf(buffer);
}

Result<void> finish_standard_output() {
  std::fflush(stdout);
  if (first_cause == 0) return {};
  return Error{std::string("cannot write to standard output: ") + std::strerror(first_cause)};
}

}  // namespace vramguard::cli
