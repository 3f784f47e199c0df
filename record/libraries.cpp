#include "record/libraries.hpp"

#include <link.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <span>
#include <string_view>

#include "common/process_local.hpp"
#include "common/text.hpp"

namespace vramguard {
namespace {

constinit std::atomic<const Library*> known_libraries{nullptr};
constinit Once<Library> generated_code;

struct Search {
  const void* address;
  Library found;
  const char* path = nullptr;
};

int visit(dl_phdr_info* object, size_t /*size*/, void* data) {
  auto& search = *static_cast<Search*>(data);
  search.found.begin = UINTPTR_MAX;
  search.found.end = 0;
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    const uintptr_t begin = object->dlpi_addr + segment.p_vaddr;
    search.found.begin = std::min(search.found.begin, begin);
    search.found.end = std::max(search.found.end, begin + segment.p_memsz);
  }
  if (!search.found.holds(search.address)) return 0;
  search.path = object->dlpi_name;
  search.found.load_address = object->dlpi_addr;
  return 1;
}

std::string full_path(const char* path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path, nullptr), std::free);
  return resolved != nullptr ? resolved.get() : path;
}

// Not dladdr: that waits for any dlopen under way, whose constructors may be waiting for our caller.
const Library& discover(const void* address) {
  Search search{address, {}};
  if (dl_iterate_phdr(visit, &search) == 0) {
    if (generated_code.peek() == nullptr) generated_code.offer(std::make_unique<Library>("generated code"));
    return *generated_code.peek();
  }
  const std::string_view path = search.path;
  auto library = std::make_unique<Library>(std::move(search.found));
  library->name = path.empty() ? program_invocation_short_name : file_name(path);
  library->path = full_path(path.empty() ? "/proc/self/exe" : search.path);
  library->is_cuda_runtime = library->name.starts_with("libcudart");

  const Library* head = known_libraries.load();
  do {
    for (const Library* other = head; other != nullptr; other = other->next) {
      if (other->holds(address)) return *other;  // Another thread was first.
    }
    library->next = head;
  } while (!known_libraries.compare_exchange_weak(head, library.get()));
  return *library.release();
}

}  // namespace

const Library& library_of(const void* address) {
  const Library* library = known_libraries.load(std::memory_order_acquire);
  for (; library != nullptr; library = library->next) {
    if (library->holds(address)) return *library;
  }
  return discover(address);
}

}  // namespace vramguard
