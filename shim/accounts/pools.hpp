#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "cuda/driver.hpp"
#include "record/kind.hpp"

namespace vramguard {

/// The memory pools that the program has made, looked up or allocated from. No other is ever touched, since
/// asking the driver for a device's pool creates it.
class Pools {
 public:
  /// What a pool hands out.
  struct Supply {
    Kind kind = Kind::pool;
    Place place = Place::device;
    std::optional<CUdevice> device;
    bool is_special = false;  ///< It can be exported, or has a size, a use or a locality domain of its own.
    std::optional<CUmemLocation> created_at =
        {};  ///< Only for one that the program made, and so may destroy.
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

  /// A pool served device memory. Null is the device's current one.
  void note_use(CUdevice device, CUmemoryPool pool);

  /// Lends out the pools of a device's own memory. `destroy` waits for the borrower, so the handles stay
  /// good.
  void with_pools(CUdevice device, FunctionRef<void(std::span<const CUmemoryPool>)> use);

 private:
  struct Known {
    Supply supply;
    bool is_retired = false;
  };

  void forget(CUmemoryPool pool);
  bool holds_memory_after_trim(CUmemoryPool pool) const;
  void stop_serving_from(CUmemoryPool pool, CUmemLocation location) const;

  static uint64_t bit(CUdevice device) {
    return uint64_t{1} << (static_cast<unsigned>(device) % kMostDevices);
  }

  const Driver& driver_;
  std::atomic<uint64_t> devices_with_pools_{0};
  std::atomic<size_t> retired_count_{0};
  std::atomic<int> borrowers_{0};
  std::mutex mutex_;
  std::map<CUmemoryPool, Known> known_;
  std::deque<CUmemoryPool> retired_;  // Also among the known. A thread takes out those that it examines.
};

}  // namespace vramguard
