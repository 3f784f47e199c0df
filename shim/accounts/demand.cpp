#include "shim/accounts/demand.hpp"

#include "common/sizes.hpp"

namespace vramguard {

[[gnu::hot]] void Demand::count_tensor(CUdevice device, uint64_t bytes, bool is_taken) {
  levels_[index_of(device)].tensors.set(bytes);
  if (!is_taken) {
    tensors_freed_.count();
    return;
  }
  clock_.tensors.count();
  if (shows_clock_.load(std::memory_order_relaxed)) copy_clock();
  note_more(device, Use::pytorch_cache);
}

// Two threads may race to copy it. The copy then lags until the next allocation.
[[gnu::hot, gnu::noinline]] void Demand::copy_clock() {
  block_.clock.buffers.set(clock_.buffers.get());
  block_.clock.tensors.set(clock_.tensors.get());
  live_clock_.buffers.set(clock_.buffers.get());
  live_clock_.tensors.set(clock_.tensors.get());
}

void Demand::show_clock() {
  if (!shows_clock_.exchange(true, std::memory_order_relaxed)) copy_clock();
}

[[gnu::cold, gnu::noinline]] void Demand::raise_peaks(CUdevice device, Use use) {
  Levels& levels = levels_[index_of(device)];
  record::DeviceDemand& stored = block_.devices[index_of(device)];
  const uint64_t in_use = levels.in_use();
  const auto raise = [](record::Counter& peak, record::Counter& in_record, uint64_t bytes) {
    if (bytes <= peak.get()) return false;
    peak.set(bytes);
    in_record.set(bytes);
    return true;
  };
  raise(levels.peak_with_cache, stored.peak_with_cache, levels.with_cache());
  if (use != Use::in_native) raise(levels.peak_outside_natives, stored.peak_outside_natives, in_use);
  if (!raise(levels.peak, stored.peak_bytes, in_use)) return;
  stored.tensors_at_peak.set(levels.from_cache());
  stored.peak_clock.set(clock());
}

void Demand::note_room(CUdevice device, const Room& room) {
  Levels& levels = levels_[index_of(device)];
  record::DeviceDemand& stored = block_.devices[index_of(device)];
  const uint64_t peak = stored.peak_with_cache.get();
  levels.measures_above.set(peak + std::max(2 * kMiB, is_recorded_ ? peak / 64 : peak));
  if (room.held + room.free == 0) return;
  stored.gap_bytes.set(less_or_zero(room.held, std::max(levels.with_cache(), peak)));
  stored.room_bytes.set(room.held + room.free);
  stored.outside_bytes.set(room.outside);
}

void Demand::note_failure(CUdevice device, uint64_t uncounted_bytes) {
  show_clock();
  block_.failure_clock.set(clock());
  block_.failure_demand.set(std::max(uncounted_bytes, bytes(device) + uncounted_bytes));  // It may overflow.
}

}  // namespace vramguard
