#pragma once

#include <link.h>

#include "common/function_ref.hpp"

namespace vramguard {

/// Visits the program and each loaded library until `is_wanted` returns true, and returns whether it did.
/// Nothing is loaded or unloaded meanwhile. Unlike `dladdr` and `dlopen`, it does not wait for another
/// thread's `dlopen`.
inline bool find_loaded_object(FunctionRef<bool(const dl_phdr_info&)> is_wanted) {
  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* data) {
    return (*static_cast<decltype(is_wanted)*>(data))(*object) ? 1 : 0;
  };
  return dl_iterate_phdr(visit, &is_wanted) != 0;
}

/// How many objects the process has loaded so far.
inline uint64_t count_of_loads() {
  uint64_t count = 0;
  find_loaded_object([&](const dl_phdr_info& object) { return (count = object.dlpi_adds) > 0; });
  return count;
}

}  // namespace vramguard
