#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "cuda/driver.hpp"
#include "record/kind.hpp"

namespace vramguard {

/// Keeps the list of the memory pools that the program has made, looked up or allocated from, and owns those
/// that it has retired.
///
/// No other pool is ever touched, since asking the driver for a device's pool creates it. Safe to use from
/// any thread.
class Pools {
 public:
  /// What a pool hands out.
  struct Supply {
    Kind kind = Kind::pool;
    Place place = Place::device;
    std::optional<CUdevice> device;
    bool is_special = false;  ///< It can be exported, or has a size, a use or a locality domain of its own.
    /// Set only for a pool that the program made, and so may destroy.
    std::optional<CUmemLocation> created_at = {};
  };

  explicit Pools(const Driver& driver) : driver_(driver) {}

  void add(CUmemoryPool pool, const Supply& supply);
  Supply supply_at(const CUmemLocation& location, CUmemAllocationType type) const;
  Supply supply_of(CUmemoryPool pool);

  /// The program's `cuMemPoolDestroy`. A destroyed pool keeps memory until its last buffer is freed, but can
  /// no longer be asked how much. So one that still holds some is only retired: it keeps nothing that it can
  /// release, serves no more, and goes on counting.
  CUresult destroy(CUmemoryPool pool);

  /// Examines a few of the retired pools, each in its turn, and destroys those that have emptied.
  void collect_retired();
  bool any_is_retired() const { return retired_count_.load(std::memory_order_relaxed) > 0; }

  /// Notes that a pool has served device memory. Null is the device's current pool.
  void note_use(CUdevice device, CUmemoryPool pool);

  /// Calls `use` with the pools of a device's own memory. `destroy` waits for it to return, so the handles
  /// stay valid.
  void with_pools(CUdevice device, FunctionRef<void(std::span<const CUmemoryPool>)> use);

  /// Gives back what the pools of a device's own memory hold and do not use. It waits for no free.
  void trim(CUdevice device) {
    with_pools(device, [&](auto pools) {
      for (CUmemoryPool pool : pools) driver_.cuMemPoolTrimTo(pool, 0);
    });
  }

 private:
  struct Known {
    Supply supply;
    bool is_retired = false;
  };

  void forget(CUmemoryPool pool);
  bool holds_memory_after_trim(CUmemoryPool pool) const;
  void stop_serving_from(CUmemoryPool pool, CUmemLocation location) const;

  const Driver& driver_;
  std::atomic<uint64_t> devices_with_pools_{0};
  std::atomic<size_t> retired_count_{0};
  std::atomic<int> readers_{0};
  std::mutex mutex_;
  std::map<CUmemoryPool, Known> known_;
  std::deque<CUmemoryPool> retired_;  // Also among the known. A thread takes out those that it examines.
};

}  // namespace vramguard
