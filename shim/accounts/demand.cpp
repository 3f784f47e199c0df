#include "shim/accounts/demand.hpp"

#include "common/sizes.hpp"

namespace vramguard {

void Demand::count_tensor(CUdevice device, uint64_t bytes, bool is_taken) {
  levels_[index_of(device)].tensors.set(bytes);
  if (!is_taken) {
    tensors_freed_.count();
    return;
  }
  shown_clock_.tensors.set(block_.clock.tensors.count());
  note_more(device, Use::pytorch_cache);
}

[[gnu::noinline]] void Demand::raise_peaks(CUdevice device, Use use) {
  const Levels& levels = levels_[index_of(device)];
  record::DeviceDemand& stored = block_.devices[index_of(device)];
  const uint64_t in_use = levels.in_use();
  stored.peak_with_cache.set(std::max(stored.peak_with_cache.get(), levels.with_cache()));
  if (use != Use::in_native)
    stored.peak_outside_natives.set(std::max(stored.peak_outside_natives.get(), in_use));
  if (in_use <= stored.peak_bytes.get()) return;
  stored.peak_bytes.set(in_use);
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
  block_.failure_clock.set(clock());
  block_.failure_demand.set(std::max(uncounted_bytes, bytes(device) + uncounted_bytes));  // It may overflow.
}

}  // namespace vramguard
