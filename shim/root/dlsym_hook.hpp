// The lookups that the shim may answer. Each answer leaves `dlerror` as the bare lookup would have.
#pragma once

#include "common/real_dlsym.hpp"

namespace vramguard {

struct DlsymAnswer {
  void* result;
  Dlsym forward_to;  ///< When set, the lookup goes there untouched and `result` is ignored.
};

DlsymAnswer answer_driver_lookup(void* handle, const char* name, void* caller) noexcept;
DlsymAnswer answer_warp_lookup(void* handle, const char* name) noexcept;

}  // namespace vramguard
