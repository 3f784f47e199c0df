#include "vmm/engine/store_tier.hpp"

namespace vramguard::vmm {

Status StoreTier::write(const Batch& batch, size_t& written) {
  // A kernel could change an extent that is mapped on the host between the store's checksum and its write.
  std::vector<char> snapshot;
  for (; written < batch.size(); ++written) {
    const Move& move = batch[written];
    const auto* data = static_cast<const char*>(move.slot.data());
    if (move.is_mapped_on_host) snapshot.assign(data, data + move.range.bytes);
    VRAMGUARD_TRY(store_.put(move.id, move.is_mapped_on_host ? snapshot.data() : data));
  }
  return {};
}

std::optional<Status> StoreTier::take_coldest(Lock& lock, size_t count) {
  Residency& residency = engine_.residency;
  Batch cold;
  for (const auto& [last_use, id] : residency.in(Tier::host)) {
    if (cold.size() == count) break;
    if (residency[id].is_settled()) cold.push_back(residency.begin_work(id));
  }
  if (cold.empty()) return std::nullopt;

  size_t written = 0;
  Status status = residency.unlocked(lock, [&] { return write(cold, written); });
  engine_.mover.counters.store_writes += written;
  for (size_t i = 0; i < cold.size(); ++i) {
    if (i < written) engine_.arena.give_back(cold[i].slot);
    residency.end_work(cold[i], i < written ? Tier::store : Tier::host);
  }
  return status;
}

Status StoreTier::save(Lock& lock, ExtentId& next, size_t count, const Streams& streams) {
  Residency& residency = engine_.residency;
  Batch batch;
  Batch on_device;
  for (; next != kNoMoreExtents && batch.size() < count && residency[next].is_settled();
       next = residency.next(next + 1)) {
    const Extent& extent = residency[next];
    if (extent.tier != Tier::device && extent.tier != Tier::host) continue;
    const auto slot = extent.tier == Tier::device ? engine_.arena.take() : extent.slot;
    if (!slot) break;
    batch.emplace_back(residency.begin_work(next)).slot = *slot;
    if (extent.tier == Tier::device) on_device.push_back(batch.back());
  }
  if (batch.empty()) return {};

  size_t written = 0;
  Status status = residency.unlocked(lock, [&] {
    if (Event copied(driver_); !on_device.empty()) {
      VRAMGUARD_TRY(queue_copies(driver_, streams, Direction::out, on_device, 0, copied));
      VRAMGUARD_TRY(wait_for_copies(driver_, streams.out, copied));
    }
    return write(batch, written);
  });
  engine_.mover.counters.store_writes += written;
  for (const Move& move : on_device) engine_.arena.give_back(move.slot);
  for (const Move& move : batch) residency.end_work(move, move.from);
  return status;
}

}  // namespace vramguard::vmm
