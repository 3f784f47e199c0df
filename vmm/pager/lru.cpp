#include "vmm/pager/lru.hpp"

#include "common/format.hpp"
#include "vmm/pager/config.hpp"

namespace vramguard::vmm {

/// Long enough to hide the cost of queueing, and short enough that the first and last batch, which overlap
/// with nothing, do not show.
constexpr size_t kBatchBytes = 32 * kMiB;

Lru::Lru(Engine& engine, StoreTier* store, const GpuVmmConfig& config)
    : batch_pages(std::max<size_t>(kBatchBytes / config.page_size, 1)),
      engine_(engine),
      store_(store),
      budget_(in_pages(config.max_resident_bytes, config)),
      most_parked_((needs_spare_slot(config) ? in_pages(config.max_host_bytes, config) : SIZE_MAX) - 1) {}

size_t Lru::unpinned_in(Span span) const {
  size_t count = span.end - span.first;
  for (size_t page = residency_.next(span.first); page < span.end; page = residency_.next(page + 1))
    count -= residency_[page].pins > 0 ? 1 : 0;
  return count;
}

// All of a span at once, so that two touches cannot each have a part of the budget and wait for the rest.
Status Lru::pin(Lock& lock, Span span) {
  for (; !could_pin(span); residency_.wait(lock)) {
    if (touches_ > 0 && span.end - span.first <= budget_) continue;
    return {CUDA_ERROR_OUT_OF_MEMORY,
            formatted("max_resident_bytes has room for {} pages; {} are pinned, and this needs {} more",
                      budget_, residency_.pinned(), unpinned_in(span))};
  }
  ++touches_;
  for (size_t page = span.first; page < span.end; ++page) residency_.pin(page);
  return {};
}

void Lru::unpin(Span span) {
  for (size_t page = span.first; page < span.end; ++page) residency_.unpin(page);
  --touches_;
  residency_.notify();
}

Status Lru::bring(Lock& lock, Span span, const Touch& touch) {
  const Ticket& ticket = *touch.ticket;
  for (size_t page = span.first; page < span.end; ++page) {
    if (residency_[page].tier == Tier::device && !ticket.is_prefetch) ++engine_.mover.counters.hits;
  }
  VRAMGUARD_TRY(queue_absent(lock, span, touch));
  // Another's copy of one of these pages may yet fail, and leave it to us.
  for (size_t page = span.first; page < span.end && touch.waits && !ticket.status.failed();) {
    if (!residency_[page].is_settled()) {
      residency_.wait(lock);
    } else if (residency_[page].tier == Tier::device) {
      ++page;
    } else {
      VRAMGUARD_TRY(queue_absent(lock, {page, span.end}, touch));
    }
  }
  return ticket.status;
}

Status Lru::queue_absent(Lock& lock, Span span, const Touch& touch) {
  while (span.first < span.end && !touch.ticket->status.failed()) {
    if (residency_[span.first].is_busy) {
      residency_.wait(lock);
    } else if (residency_.keep_on_device(span.first)) {
      ++span.first;
    } else if (residency_.resident() >= budget_) {
      VRAMGUARD_TRY(make_device_room(lock, span, touch));
    } else if (Batch arrivals = begin_arrivals(span); arrivals.empty()) {
      VRAMGUARD_TRY(make_host_room(lock, count_absent(span)));
    } else {
      VRAMGUARD_TRY(bring_in_or_wait(lock, std::move(arrivals), touch.ticket));
    }
  }
  return {};
}

// Up to a few batches, which is as far ahead as room is made.
size_t Lru::count_absent(Span span) const {
  size_t count = 0;
  for (size_t page = span.first; page < std::min(span.end, span.first + 4 * batch_pages); ++page)
    count += residency_[page].tier != Tier::device ? 1 : 0;
  return count;
}

Batch Lru::begin_arrivals(Span span) {
  Batch arrivals;
  for (size_t page = span.first;
       page < span.end && arrivals.size() < batch_pages && residency_.resident() < budget_; ++page) {
    const Extent& extent = residency_[page];
    if (extent.tier == Tier::device || !extent.is_settled()) break;
    // While a swap's victim has the spare slot, its room is for a page that gives a slot back.
    if (extent.tier != Tier::host && residency_.parked() > most_parked_) break;
    const auto slot = extent.tier == Tier::store ? engine_.arena.take() : HostSlot{};
    if (!slot) break;
    arrivals.push_back(residency_.begin_arrival(page, *slot));
  }
  return arrivals;
}

// A full device has room again once the evictions that are queued have ended, so that is no failure yet.
Status Lru::bring_in_or_wait(Lock& lock, Batch arrivals, const TicketRef& ticket) {
  const auto has_evicted = [&, before = engine_.mover.counters.evictions] {
    return engine_.mover.counters.evictions > before;
  };
  Status status = engine_.mover.bring_in(lock, std::move(arrivals), ticket);
  if (status.code != CUDA_ERROR_OUT_OF_MEMORY) return status;
  residency_.wait(lock, [&] { return residency_.leaving() == 0 || has_evicted(); });
  return has_evicted() ? Status{} : status;
}

// One step towards room for the pages at the start of `span`.
Status Lru::make_device_room(Lock& lock, Span span, const Touch& touch) {
  const size_t wanted = residency_.resident() - residency_.leaving() + count_absent(span);
  const size_t missing = std::min(less_or_zero(wanted, budget_), batch_pages);
  std::vector<size_t> victims;
  for (const auto& [last_use, page] : residency_.in(Tier::device)) {
    if (victims.size() == missing || last_use > touch.evicts_up_to) break;
    if (residency_[page].pins > 0) continue;
    if (!residency_[page].is_settled()) break;  // Worth waiting for: all that come after it were used later.
    victims.push_back(page);
  }
  if (victims.empty()) {
    if (residency_.wait_for_progress(lock)) return {};
    return {CUDA_ERROR_OUT_OF_MEMORY, "every page within max_resident_bytes is pinned"};
  }
  std::ranges::sort(victims);
  const bool is_swap = !touch.ticket->is_prefetch && residency_[span.first].tier == Tier::host;
  VRAMGUARD_TRY(send_out(lock, victims, is_swap, touch.ticket));
  engine_.mover.counters.automatic_evictions += victims.size();
  return {};
}

Status Lru::send_out(Lock& lock, std::vector<size_t>& pages, bool is_swap, const TicketRef& ticket) {
  const size_t wanted =
      std::min(pages.size(), less_or_zero(most_parked_ + (is_swap ? 1 : 0), residency_.parked()));
  Batch departures;
  while (departures.size() < wanted) {
    const auto slot = engine_.arena.take();
    if (!slot) break;
    departures.push_back(residency_.begin_departure(pages[departures.size()], *slot));
  }
  pages.resize(departures.size());
  if (!departures.empty()) return engine_.mover.send_out(lock, std::move(departures), ticket);
  if (wanted > 0) return make_host_room(lock, wanted);
  if (residency_.wait_for_progress(lock)) return {};
  return {CUDA_ERROR_OUT_OF_MEMORY,
          "host memory is at max_host_bytes, of which one page is kept for others to pass through"};
}

Status Lru::make_host_room(Lock& lock, size_t slots) {
  const uint64_t released = engine_.arena.blocks_released();
  Status full = residency_.unlocked(lock, [&] { return engine_.arena.grow(slots, HostUse::pager); });
  if (full.code != CUDA_ERROR_OUT_OF_MEMORY) return full;
  // Slots may have come free meanwhile, and another thread may have trimmed those away again.
  if (engine_.arena.free_slots() > 0 || engine_.arena.blocks_released() != released) return {};
  if (auto stored =
          store_ != nullptr ? store_->take_coldest(lock, std::min(slots, batch_pages)) : std::nullopt)
    return *stored;
  return residency_.wait_for_progress(lock) ? Status{} : full;
}

}  // namespace vramguard::vmm
