#pragma once

#include <cuda.h>

#include "record/native_stack.hpp"

namespace vramguard {

/// One call that came through a door.
struct HookCall {
  const char* symbol;
  Caller caller;
  bool per_thread;  ///< A `_ptsz` or `_ptds` entry, where the null stream is the thread's own.

  /// The stream under a name that means the same to every entry of the driver.
  CUstream name_of(CUstream stream) const {
    if (stream != nullptr) return stream;
    return per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }
};

}  // namespace vramguard
