// What a record keeps of a process's demand: how much it needed, how much room it had, and which sites keep
// growing. The live page has the clock and the growing sites too.
#pragma once

#include "record/record_format.hpp"

namespace vramguard::record {

/// Counts a process's allocations. A loop advances it at the same pace on any machine and under any load.
struct AllocationClock {
  uint64_t now() const { return buffers.get() + tensors.get(); }

  Counter buffers;  ///< From the driver, or from what stands in for it.
  Counter tensors;  ///< From PyTorch's cache.
};

/// A process's *demand* is the memory that it has in use. It includes what is lent or spilled, and leaves out
/// what lies idle in PyTorch's cache and in pools.
struct DeviceDemand {
  uint64_t number;  ///< Of the device. It also keeps the block from looking like a lost page.
  Counter peak_bytes;
  Counter peak_clock;
  Counter peak_outside_natives;  ///< The peak at requests for which there can be no loan.
  Counter tensors_at_peak;       ///< The part of the peak that came from PyTorch's cache.
  Counter peak_with_cache;       ///< The peak with PyTorch's idle cache.
  // As they were last measured, which was near that peak. A `room_bytes` of zero means never.
  Counter gap_bytes;      ///< What pools and graphs reserved beyond their use.
  Counter room_bytes;     ///< What the process held and what was free, within its limit.
  Counter outside_bytes;  ///< What contexts, modules and other processes took of the device.
};

struct DemandBlock {
  AllocationClock clock;
  // Of the latest failure.
  Counter failure_clock;
  Counter failure_demand;  ///< On its device, with the request that failed.
  std::array<DeviceDemand, 64> devices;
};

/// Set in the runs of `vramguard fit`, whose records then have a `TensorBlock` for each site that makes
/// tensors. It does not start with `VRAMGUARD_`, which is for settings.
inline constexpr const char* kFitVariable = "FITTED_BY_VRAMGUARD";

/// The tensors that one site has made in PyTorch's cache.
struct TensorBlock {
  /// As with a `TrackBlock`, a new peak costs no visit to the sites.
  uint64_t at_peak_of(const DeviceDemand& device) const {
    return peak_clock.value == device.peak_clock.value ? bytes_at_peak.value : bytes.value;
  }

  uint64_t site;  ///< Its offset.
  Counter bytes;
  Counter own_peak;
  Counter peak_clock;
  Counter bytes_at_peak;
};

/// A site that was growing from step to step, as of its latest step.
struct GrowthBlock {
  /// Whether it still counts as growing, or has levelled off.
  bool is_current(uint64_t clock, uint64_t now_unix_ms) const {
    return steps > 0 && clock <= lapses_at_clock && now_unix_ms <= lapses_at_unix_ms;
  }

  uint64_t site;  ///< Its id.
  uint64_t device;
  uint64_t steps;
  uint64_t bytes;
  uint64_t bytes_per_step;
  uint64_t bytes_per_second;
  uint64_t unix_ms;
  uint64_t full_at_unix_ms;  ///< When the device would be full. Zero if its room is not known.
  uint64_t lapses_at_clock;
  uint64_t lapses_at_unix_ms;
};

static_assert(sizeof(DemandBlock) == 4640 && sizeof(TensorBlock) == 40 && sizeof(GrowthBlock) == 80,
              "stored records must stay readable: change kVersion, and teach the reader both");

}  // namespace vramguard::record
