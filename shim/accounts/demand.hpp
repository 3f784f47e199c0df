#pragma once

#include <atomic>

#include "cuda/driver.hpp"
#include "record/live_page.hpp"
#include "record/record_writer.hpp"

namespace vramguard {

/// Follows what the process has in use on each device, and keeps the peak in the record, from which
/// `vramguard fit` predicts.
///
/// It takes no lock. The side table reports buffers under its lock, and `Tensors` reports under another, so
/// each figure but the peak has one writer at a time. If the two race for the peak, it may lack one request.
///
/// Without a record, a request that sets no peak touches two cache lines here, and nothing else.
class Demand {
 public:
  /// What a device had for the process at one moment.
  struct Room {
    uint64_t held = 0;
    uint64_t free = 0;  ///< Within the limit.
    uint64_t outside = 0;
  };

  Demand(record::Writer& record, LiveFigures& live)
      : block_(record.demand()),
        live_clock_(live.clock),
        is_recorded_(!record.path().empty()),
        shows_clock_(is_recorded_) {}

  enum class Use : uint8_t { pytorch_cache, in_native, other };

  /// `change` is modulo 2^64.
  [[gnu::always_inline]] void count_bytes(CUdevice device, uint64_t change, Use use) {
    Levels& levels = levels_[index_of(device)];
    record::Counter& level = use == Use::pytorch_cache ? levels.cache : levels.others;
    level.set(level.get() + change);
    if (static_cast<int64_t>(change) > 0) note_more(device, use);
  }

  [[gnu::always_inline]] void count_buffer(bool is_taken) {
    record::Counter& counter = is_taken ? clock_.buffers : buffers_freed_;
    counter.set(counter.get() + 1);
    if (is_taken && shows_clock_.load(std::memory_order_relaxed)) copy_clock();
  }

  /// After a tensor has come or gone. `bytes` is what all of them take now.
  void count_tensor(CUdevice device, uint64_t bytes, bool is_taken);

  /// From now on the record and the live page have the clock, which tells their readers how recent a trend or
  /// a failure is.
  void show_clock();

  /// Whether the process has grown enough for the room to be measured again. That takes the driver some
  /// microseconds, so it is rare unless there is a record.
  bool is_room_out_of_date(CUdevice device) const {
    return figures(device).peak_with_cache.get() > levels_[index_of(device)].measures_above.get();
  }
  void note_room(CUdevice device, const Room& room);

  /// `uncounted_bytes` is what the failed request would have added.
  void note_failure(CUdevice device, uint64_t uncounted_bytes);

  uint64_t bytes(CUdevice device) const { return levels_[index_of(device)].in_use(); }
  bool knows_tensors(CUdevice device) const { return levels_[index_of(device)].tensors.get() != kUnknown; }
  uint64_t clock() const { return clock_.now(); }
  uint64_t frees() const { return buffers_freed_.get() + tensors_freed_.get(); }
  const record::DeviceDemand& figures(CUdevice device) const { return block_.devices[index_of(device)]; }

 private:
  static constexpr uint64_t kUnknown = UINT64_MAX;

  struct alignas(64) Levels {
    uint64_t from_cache() const { return std::min(cache.get(), tensors.get()); }
    uint64_t in_use() const { return others.get() + from_cache(); }
    uint64_t with_cache() const { return others.get() + cache.get(); }

    record::Counter others{};
    record::Counter cache{};
    record::Counter tensors{kUnknown};  // Until PyTorch reports them, all of its cache counts as in use.
    record::Counter measures_above{};
    // Copies of the record's.
    record::Counter peak{};
    record::Counter peak_outside_natives{};
    record::Counter peak_with_cache{};
  };

  [[gnu::always_inline]] void note_more(CUdevice device, Use use) {
    const Levels& levels = levels_[index_of(device)];
    const record::Counter& peak = use == Use::in_native ? levels.peak : levels.peak_outside_natives;
    if (levels.in_use() > peak.get() || levels.with_cache() > levels.peak_with_cache.get())
      raise_peaks(device, use);
  }
  void raise_peaks(CUdevice device, Use use);
  void copy_clock();

  record::DemandBlock& block_;
  record::AllocationClock& live_clock_;
  const bool is_recorded_;
  std::atomic<bool> shows_clock_;
  record::AllocationClock clock_{};
  record::Counter buffers_freed_{};
  record::Counter tensors_freed_{};
  std::array<Levels, kMostDevices> levels_{};
};

}  // namespace vramguard
