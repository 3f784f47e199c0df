#include "record/libraries.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <span>
#include <string_view>

#include "common/loaded_objects.hpp"
#include "common/process_local.hpp"
#include "common/text.hpp"

namespace vramguard {
namespace {

constinit std::atomic<const Library*> known_libraries{nullptr};
constinit Once<Library> generated_code;

/// Only its addresses are filled in.
Library range_of(const dl_phdr_info& object) {
  Library library{.begin = UINTPTR_MAX, .load_address = object.dlpi_addr};
  for (const auto& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    library.begin = std::min(library.begin, object.dlpi_addr + segment.p_vaddr);
    library.end = std::max(library.end, object.dlpi_addr + segment.p_vaddr + segment.p_memsz);
  }
  return library;
}

std::string full_path(const char* path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path, nullptr), std::free);
  return resolved != nullptr ? resolved.get() : path;
}

// This avoids dladdr, which waits for any dlopen under way, whose constructors may be waiting for our caller.
const Library& discover(const void* address) {
  dl_phdr_info found{};
  if (!find_loaded_object(
          [&](const dl_phdr_info& object) { return range_of(found = object).contains(address); })) {
    if (generated_code.peek() == nullptr) generated_code.offer(std::make_unique<Library>("generated code"));
    return *generated_code.peek();
  }
  const std::string_view path = found.dlpi_name;
  auto library = std::make_unique<Library>(range_of(found));
  library->name = path.empty() ? program_invocation_short_name : file_name(path);
  library->path = full_path(path.empty() ? "/proc/self/exe" : found.dlpi_name);
  library->is_cuda_runtime = library->name.starts_with("libcudart");

  const Library* head = known_libraries.load();
  do {
    for (const Library* other = head; other != nullptr; other = other->next) {
      if (other->contains(address)) return *other;  // Another thread was first.
    }
    library->next = head;
  } while (!known_libraries.compare_exchange_weak(head, library.get()));
  return *library.release();
}

}  // namespace

const Library& library_of(const void* address) {
  const Library* library = known_libraries.load(std::memory_order_acquire);
  for (; library != nullptr; library = library->next) {
    if (library->contains(address)) return *library;
  }
  return discover(address);
}

}  // namespace vramguard
