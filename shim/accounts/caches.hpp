// Memory that frameworks have taken from the device and keep for later, which their user can have back.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "record/sites.hpp"

namespace vramguard {

/// The library of PyTorch's caching allocator.
inline constexpr std::string_view kPyTorchAllocator = "libc10_cuda.so";

struct Caches {
  uint64_t idle_in_pytorch = 0;  ///< Also zero if PyTorch has not reported its use.
  uint64_t held_by_jax = 0;      ///< In use or idle: JAX does not report which.
  uint64_t held_by_cupy = 0;     ///< Likewise.
};

/// Stores what PyTorch's tensors take on `device`, as its allocator has just reported. It takes no lock.
void note_pytorch_in_use(CUdevice device, uint64_t bytes);

/// Whether the site's memory is part of PyTorch's cache.
bool is_pytorch_cache(const Site& site);

Caches measure_caches(const Sites& sites, CUdevice device);

}  // namespace vramguard
