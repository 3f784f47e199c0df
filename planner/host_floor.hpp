// On an integrated device, memory is the host's own. The driver counts clean page cache as used, and refuses
// nothing until the machine is exhausted, so the host's figures decide.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "common/host_memory.hpp"
#include "common/ledger.hpp"
#include "common/settings.hpp"
#include "cuda/driver.hpp"

namespace vramguard {

/// How much of the host's memory may still be taken (`usable`), and the figures that this follows from.
struct HostRoom {
  uint64_t total = 0;
  uint64_t available = 0;
  uint64_t floor = 0;
  uint64_t usable = 0;
  uint64_t ours = 0;  ///< What this process had already taken through the driver.

  bool is_held_by_cgroup() const { return usable < less_or_zero(available, floor); }

  /// The most that this process may hold in all, as a whole percentage of the device's `total_bytes`.
  unsigned safe_percent(uint64_t total_bytes) const;

  /// Two sentences for the user: what keeps the rest of the memory, and the share to give an engine that
  /// sizes its pool by the device's total.
  std::string describe(uint64_t total_bytes) const;
};

/// Keeps allocations on an integrated device above the host floor.
///
/// It owns only the knowledge of which devices are integrated. Claims are visible to other threads and
/// processes, so two of them cannot both take the last of the room. Safe to use from any thread.
class HostFloor {
 public:
  /// Room that other threads and processes count as taken. It must last until the driver has the memory, and
  /// the caller's own count shows it.
  using Claim = std::unique_ptr<Ledger>;

  HostFloor(const Driver& driver, const Settings& settings, const Log& log)
      : driver_(driver), settings_(settings), log_(log) {}

  /// Whether the device is integrated.
  bool applies(CUdevice device) {
    const MemoryModel known = memory_models_[index_of(device)].load(std::memory_order_relaxed);
    return (known != MemoryModel::unknown ? known : query_memory_model(device)) == MemoryModel::integrated;
  }

  /// Reads the host's figures. `ours` is what the process holds through the driver. Empty if `meminfo` cannot
  /// be read, which is logged the first time.
  std::optional<HostRoom> room(uint64_t ours);

  /// Claims `bytes`, or returns null if that would cross the floor or the cgroup's limit. A thread may have
  /// one claim at a time.
  Claim claim(uint64_t bytes, FunctionRef<uint64_t()> ours);

 private:
  enum class MemoryModel : uint8_t { unknown, discrete, integrated };

  MemoryModel query_memory_model(CUdevice device);

  const Driver& driver_;
  const Settings& settings_;
  const Log& log_;
  std::array<std::atomic<MemoryModel>, kMostDevices> memory_models_{};
  std::atomic<bool> warned_{false};
};

}  // namespace vramguard
