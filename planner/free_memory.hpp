#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "common/sizes.hpp"
#include "cuda/driver.hpp"

namespace vramguard {

/// What a device can still give. The driver's own figure leaves out what pools and graphs hold but do not
/// use.
struct FreeMemory {
  uint64_t driver_free = 0;
  uint64_t idle_in_pools = 0;
  uint64_t idle_in_graphs = 0;

  uint64_t usable() const { return driver_free + idle_in_pools + idle_in_graphs; }
};

/// A device's free and total memory, as they are shown to the program.
struct DeviceView {
  uint64_t free;
  uint64_t total;

  /// An integrated device's free memory is what the host can give.
  DeviceView on_host(uint64_t usable) const { return {std::min(usable, total), total}; }

  /// The view under a limit, of which the process already holds `held`.
  DeviceView within(uint64_t limit, uint64_t held) const {
    const uint64_t most = std::min(limit, total);
    return {std::min(free, less_or_zero(most, held)), most};
  }
};

/// Pools and the graphs' reserve grow by multiples of this.
inline constexpr uint64_t kReserveStep = 32 * kMiB;

/// Rounds up to a multiple of `kReserveStep`, unless that would overflow.
inline uint64_t in_reserve_steps(uint64_t bytes) { return std::max(bytes, round_up(bytes, kReserveStep)); }

/// Memory that the driver has taken from the device for pools or graphs.
struct Reserve {
  uint64_t reserved = 0;
  uint64_t used = 0;

  uint64_t idle() const { return less_or_zero(reserved, used); }
};

Reserve measure_pools(const Driver& driver, std::span<const CUmemoryPool> pools);
Reserve measure_graphs(const Driver& driver, CUdevice device);

/// Measures a device, one of whose contexts must be current.
///
/// The driver calls graph memory "used" while an executable maps it, although a trim frees all of it but
/// `survivors`: the bytes kept by allocations that have outlived their launch. Pass `UINT64_MAX` if that is
/// unknown.
FreeMemory measure_free_memory(const Driver& driver, CUdevice device, std::span<const CUmemoryPool> pools,
                               uint64_t survivors);

}  // namespace vramguard
