// Memory that frameworks have taken from the device and keep for later, which their user can have back.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "record/sites.hpp"

namespace vramguard {

struct Caches {
  uint64_t idle_in_pytorch = 0;  ///< Also zero if PyTorch has not reported its use.
  uint64_t held_by_jax = 0;      ///< In use or idle: JAX does not report which.
  uint64_t held_by_cupy = 0;     ///< Likewise.
};

/// Stores what PyTorch's tensors take on `device`, as its allocator has just reported. `block` is the one
/// that has come or gone, if that is known.
void note_pytorch_in_use(CUdevice device, uint64_t bytes, const void* block = nullptr) noexcept;

Caches measure_caches(const Sites& sites, CUdevice device);

}  // namespace vramguard
