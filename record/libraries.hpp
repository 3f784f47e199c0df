// Which loaded library a code address lies in.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace vramguard {

/// A loaded library, or the program itself. It is never changed or freed, so others may keep a pointer to it.
struct Library {
  std::string name;  ///< The file's name, without its folder.
  uintptr_t begin = 0;
  uintptr_t end = 0;
  bool is_cuda_runtime = false;  ///< The shared runtime only ever allocates for someone else.
  std::string path = {};         ///< Empty for generated code.
  uintptr_t load_address = 0;
  const Library* next = nullptr;

  bool contains(const void* address) const {
    const auto value = reinterpret_cast<uintptr_t>(address);
    return value >= begin && value < end;
  }
};

/// Takes no lock once a library has been seen. Code outside every library, such as a JIT's, gets one named
/// "generated code".
const Library& library_of(const void* address);

}  // namespace vramguard
