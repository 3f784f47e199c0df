// The guard's look at device work before the driver gets it.
#pragma once

#include <cuda.h>

#include <optional>

#include "shim/ladder/native_scope.hpp"
#include "shim/spill/arguments.hpp"
#include "shim/thread_state.hpp"

namespace vramguard::warp {

/// What is known of a kernel, a copy or a fill. Work of any other shape leaves it empty.
struct Work {
  std::optional<spill::KernelCall> kernel = {};
  CUdeviceptr to = 0;
  CUdeviceptr from = 0;
  void* to_host = nullptr;
  const void* from_host = nullptr;
  size_t bytes = 0;
};

/// The answer for work that must not reach the driver. `describe` makes the `Work`, and is seldom called.
template <class Describe>
std::optional<CUresult> screen(Describe describe) {
  NativeScope* native = this_thread.native;
  if (native == nullptr || !describe().kernel) return std::nullopt;
  native->launched = true;
  return native->drops_launches() ? std::optional(CUDA_SUCCESS) : std::nullopt;
}

}  // namespace vramguard::warp
