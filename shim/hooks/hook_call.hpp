#pragma once

#include "shim/accounts/request.hpp"

namespace vramguard {

/// One intercepted call.
struct HookCall : DriverCall {
  bool per_thread;  ///< A `_ptsz` or `_ptds` entry, where the null stream is the thread's own.

  /// Replaces the null stream by `CU_STREAM_LEGACY` or `CU_STREAM_PER_THREAD`, which mean the same to every
  /// driver function.
  CUstream name_of(CUstream stream) const {
    if (stream != nullptr) return stream;
    return per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }
};

}  // namespace vramguard
