#include "vmm/engine/residency.hpp"

#include <pthread.h>

#include <algorithm>

namespace vramguard::vmm {

size_t Move::bytes_to_copy() const {
  size_t bytes = is_dead || !parts.empty() ? 0 : range.bytes;
  for (const Part& part : parts) bytes += part.bytes;
  return bytes;
}

Residency::Residency(std::function<AddressRange(ExtentId)> range_of) : range_of_(std::move(range_of)) {
  // It is held for less time than a thread takes to fall asleep and wake, so a waiter spins a little first.
  pthread_mutexattr_t adaptive;
  pthread_mutexattr_init(&adaptive);
  pthread_mutexattr_settype(&adaptive, PTHREAD_MUTEX_ADAPTIVE_NP);
  pthread_mutex_init(mutex_.native_handle(), &adaptive);
}

bool Residency::wait_for_progress(Lock& lock) {
  if (under_way == 0) return false;
  wait(lock);
  return true;
}

const Extent& Residency::operator[](ExtentId id) const {
  static constexpr Extent kAbsent;
  const auto found = extents_.find(id);
  return found != extents_.end() ? found->second : kAbsent;
}

const Extent& Residency::settled(Lock& lock, ExtentId id) {
  wait(lock, [&] { return (*this)[id].is_settled(); });
  return (*this)[id];
}

ExtentId Residency::next(ExtentId id) const {
  const auto found = extents_.lower_bound(id);
  return found != extents_.end() ? found->first : kNoMoreExtents;
}

size_t Residency::count_in(Tier tier, ExtentId first, ExtentId end) const {
  return static_cast<size_t>(std::count_if(extents_.lower_bound(first), extents_.lower_bound(end),
                                           [&](const auto& entry) { return entry.second.tier == tier; }));
}

Extent& Residency::entry(ExtentId id) {
  const auto [found, is_new] = extents_.try_emplace(id);
  if (is_new) found->second.range = range_of_(id);
  return found->second;
}

void Residency::erase_if_unused(ExtentId id) {
  const Extent& extent = entry(id);
  if (extent.tier == Tier::nowhere && extent.is_settled() && extent.pins == 0) extents_.erase(id);
}

void Residency::pin(ExtentId id) {
  if (entry(id).pins++ == 0) ++pinned_;
  ++clock_;
}

void Residency::unpin(ExtentId id) {
  if (--entry(id).pins == 0) --pinned_;
  erase_if_unused(id);
}

void Residency::put(ExtentId id, Tier tier) {
  Extent& extent = entry(id);
  orders_.at(static_cast<size_t>(extent.tier)).erase({extent.last_use, id});
  extent.tier = tier;
  extent.last_use = ++clock_;
  if (tier != Tier::nowhere) orders_.at(static_cast<size_t>(tier)).emplace(extent.last_use, id);
}

Move Residency::begin_work(ExtentId id) {
  Extent& extent = entry(id);
  extent.is_busy = true;
  return {id,
          extent.range,
          extent.tier,
          extent.frame,
          extent.slot,
          extent.is_mapped_on_host,
          extent.is_read_only};
}

Move Residency::begin_arrival(ExtentId id, HostSlot slot) {
  Move move = begin_work(id);
  if (move.from != Tier::host) move.slot = slot;
  peak_resident_ = std::max(peak_resident_, ++resident_);
  return move;
}

Move Residency::begin_departure(ExtentId id, HostSlot slot) {
  Move move = begin_work(id);
  move.slot = slot;
  ++leaving_;
  ++unqueued_departures_;
  return move;
}

void Residency::mark_queued(const Move& move, Tier to, uint64_t job) {
  if (to == Tier::host) --unqueued_departures_;
  put(move.id, to);
  Extent& extent = entry(move.id);
  extent.is_busy = false;
  extent.is_mapped_on_host = false;
  extent.job = job;
}

bool Residency::keep_on_device(ExtentId id) {
  if (const Extent& extent = (*this)[id]; extent.tier == Tier::host && extent.job != 0 && !extent.is_busy) {
    entry(id).job = 0;
    --leaving_;
  } else if (extent.tier != Tier::device) {
    return false;
  }
  put(id, Tier::device);
  return true;
}

void Residency::end_arrival(const Move& move, bool has_arrived) {
  if (!has_arrived) --resident_;
  settle(move, has_arrived ? Tier::device : move.from);
}

void Residency::end_departure(const Move& move, bool has_left) {
  if (entry(move.id).job == 0) --unqueued_departures_;
  --leaving_;
  if (has_left) --resident_;
  settle(move, has_left ? Tier::host : Tier::device);
}

void Residency::end_work(const Move& move, Tier tier) {
  if (move.from == Tier::device && tier != Tier::device) --resident_;
  settle(move, tier);
}

void Residency::settle(const Move& move, Tier tier) {
  Extent& extent = entry(move.id);
  if (extent.tier != tier) put(move.id, tier);
  extent.is_busy = false;
  extent.job = 0;
  extent.frame = tier == Tier::device ? move.frame : 0;
  extent.is_read_only = tier == Tier::device && move.is_read_only;
  extent.slot = tier == Tier::host || extent.is_read_only ? move.slot : HostSlot{};
  extent.is_mapped_on_host = tier == Tier::host && move.is_mapped_on_host;
  erase_if_unused(move.id);
}

}  // namespace vramguard::vmm
