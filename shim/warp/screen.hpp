// The guard's look at device work before the driver gets it.
#pragma once

#include <cuda.h>

#include <optional>

#include "shim/accounts/native_scope.hpp"
#include "shim/process/thread_state.hpp"
#include "shim/spill/arguments.hpp"

namespace vramguard::warp {

/// What is known of a kernel, a graph, a copy or a fill. Work of any other shape leaves it empty.
struct Work {
  std::optional<spill::KernelCall> kernel = {};
  CUgraphExec graph = nullptr;
  CUstream graph_stream = nullptr;
  CUdeviceptr to = 0;
  CUdeviceptr from = 0;
  void* to_host = nullptr;
  const void* from_host = nullptr;
  size_t bytes = 0;
  bool may_write_anywhere = false;
  Caller caller = {};
};

/// Drops the work of a native that runs dry, refuses work that would reach something half built, and gives
/// memory to the dry ranges that Warp kept.
[[gnu::cold]] std::optional<CUresult> screen_closely(const Work& work);

/// The answer for work that must not reach the driver. `describe` makes the `Work`, and is seldom called.
template <class Describe>
[[gnu::always_inline]] inline std::optional<CUresult> screen(Describe describe) {
  if (screens_work.load(std::memory_order_relaxed)) return screen_closely(describe());
  if (NativeScope* native = this_thread.native) ++native->work_queued;
  return std::nullopt;
}

}  // namespace vramguard::warp
