// Which device a `CUmemLocation` means.
#pragma once

#include <optional>

#include "cuda/driver.hpp"

namespace vramguard {

/// `CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN`, a part of one device's memory. CUDA 13.0's headers lack it.
inline constexpr int kLocalityDomain = 6;

/// The device that `location` names. Empty for host memory, and for a location that is no device of this
/// process.
inline std::optional<CUdevice> device_named_by(const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) return location.id;
  // The first byte is the device, and the second the domain.
  if (static_cast<int>(location.type) == kLocalityDomain) return location.id & 0xff;
  return std::nullopt;
}

/// The device that memory at `location` counts against. A type newer than ours counts against the current
/// one, so that it cannot pass the limit as host memory.
inline std::optional<CUdevice> device_charged_for(const Driver& driver, const CUmemLocation& location) {
  if (static_cast<int>(location.type) <= kLocalityDomain) return device_named_by(location);
  CUdevice current = 0;
  driver.cuCtxGetDevice(&current);
  return current;
}

}  // namespace vramguard
