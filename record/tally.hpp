// The live bytes of each device. The side table keeps them in the live page, so their layout is a stored
// format.
#pragma once

#include <array>
#include <cstdint>

#include "cuda/driver.hpp"
#include "record/kind.hpp"

namespace vramguard {

/// The live bytes of one device's allocations.
struct Tally {
  std::array<uint64_t, kKindNames.size()> on_device{};
  uint64_t on_host = 0;
  uint64_t host_backed = 0;  ///< VMM memory that was asked of the device, and spilled.
  uint64_t lent = 0;         ///< Without the loans that spill serves.
  /// Set aside under the limit for allocations that are still inside the driver.
  uint64_t claimed = 0;
  uint64_t in_survivors = 0;       ///< Graphs' allocations that have outlived their launch.
  uint64_t kept_by_survivors = 0;  ///< The same, each rounded up to whole steps of the reserve.

  uint64_t operator[](Kind kind) const { return on_device[static_cast<size_t>(kind)]; }

  /// What is allocated directly from the device. Pools and graphs are left out, since they take what they
  /// reserve and not what is in use.
  uint64_t outright() const {
    return (*this)[Kind::plain] + (*this)[Kind::vmm] + (*this)[Kind::managed] + (*this)[Kind::array];
  }
};

using Tallies = std::array<Tally, kMostDevices>;

}  // namespace vramguard
