#include "vmm/pager/pager.hpp"

#include "common/format.hpp"
#include "vmm/pager/config.hpp"

namespace vramguard::vmm {

Pager::Pager(const Driver& driver, GpuVmmConfig config)
    : driver_(driver),
      config_(std::move(config)),
      engine_(
          driver, frames_, budget_,
          {config_.device, config_.page_size, in_pages(config_.max_host_bytes, config_), config_.map_evicted},
          {config_.map_evicted, config_.fill_value, config_.store.get()},
          [this](ExtentId page) { return AddressRange{range_.address_of(page), range_.page_size}; }),
      store_(has_store() ? std::make_unique<StoreTier>(driver, engine_, *config_.store) : nullptr),
      // Kernels could not reach a page that had gone on to the store.
      lru_(engine_, config_.map_evicted ? nullptr : store_.get(), config_) {}

Status Pager::open() {
  VRAMGUARD_TRY(range_.open(config_));
  const Range::Scope scope(range_);
  // A driver may claim to support it, and not.
  Status first_slot = config_.map_evicted ? engine_.arena.grow(1, HostUse::pager) : Status{};
  if (first_slot.code == CUDA_ERROR_NOT_SUPPORTED) first_slot.message += ", which map_evicted needs";
  VRAMGUARD_TRY(first_slot);

  std::vector<size_t> stored;
  if (has_store()) VRAMGUARD_TRY(config_.store->open(config_.page_size, stored));
  for (const size_t page : stored) {
    if (page >= range_.pages) {
      return {CUDA_ERROR_INVALID_VALUE,
              formatted("the store has page {}, and va_size_bytes makes only {} pages", page, range_.pages)};
    }
    residency_.put(page, Tier::store);
  }
  prefetcher_ = std::make_unique<Prefetcher>(engine_, lru_, range_, config_);
  return {};
}

Pager::~Pager() {
  if (range_.compute == nullptr) return;
  prefetcher_.reset();
  Lock lock = residency_.lock();
  engine_.mover.wait_for_jobs(lock);
  lock.unlock();  // No other thread is left.
  const Range::Scope scope(range_);
  wait_for_users(driver_, range_.streams());
  driver_.cuStreamSynchronize(range_.transfer);
  for (size_t page = residency_.next(0); page != kNoMoreExtents; page = residency_.next(page + 1)) {
    Move last = residency_.begin_work(page);
    if (residency_[page].is_mapped()) frames_.unmap(last);
    frames_.give_back(last);
    engine_.arena.give_back(last.slot);
  }
  engine_.arena.trim();
}

Status Pager::run_call(Manner manner, FunctionRef<Status(Lock&, const TicketRef&)> body) {
  const Range::Scope scope(range_);
  const auto ticket = std::make_shared<Ticket>(range_.streams());
  Lock lock = residency_.lock();
  const Status status = body(lock, ticket);
  if (manner == Manner::wait || status.failed()) residency_.wait(lock, [&] { return ticket->jobs == 0; });
  ticket->has_returned = true;
  return status.failed() ? status : ticket->status;
}

// With `map_evicted` every move is waited for: the program may not use a page while its mapping changes.
Status Pager::touch(Span span, Manner manner) {
  if (config_.map_evicted) manner = Manner::wait;
  return run_call(manner, [&](Lock& lock, const TicketRef& ticket) {
    prefetcher_->cancel();  // The program has moved on.
    const uint64_t start = residency_.clock();
    VRAMGUARD_TRY(lru_.pin(lock, span));
    Status status = lru_.bring(lock, span, {ticket, manner == Manner::wait});
    if (!status.failed()) prefetcher_->prefetch(lock, span.end, start);
    lru_.unpin(span);
    return status;
  });
}

Status Pager::pin(Span span) {
  return run_call(Manner::wait, [&](Lock& lock, const TicketRef& ticket) {
    VRAMGUARD_TRY(lru_.pin(lock, span));
    // Counted first, so that no other thread's eviction takes a page that has arrived.
    for (size_t page = span.first; page < span.end; ++page) residency_.pin(*program_pins_.insert(page));
    Status status = lru_.bring(lock, span, {ticket, true});
    if (status.failed()) drop_pins(span);
    lru_.unpin(span);
    return status;
  });
}

void Pager::drop_pins(Span span) {
  for (size_t page = span.first; page < span.end; ++page) {
    if (!program_pins_.extract(page).empty()) residency_.unpin(page);
  }
  residency_.notify();
}

Status Pager::unpin(Span span) {
  const Lock lock = residency_.lock();
  for (size_t page = span.first; page < span.end; ++page) {
    if (!program_pins_.contains(page))
      return {CUDA_ERROR_INVALID_VALUE, formatted("page {} is not pinned", page)};
  }
  drop_pins(span);
  return {};
}

Status Pager::check_unpinned(Span span) const {
  const auto pinned = program_pins_.lower_bound(span.first);
  if (pinned == program_pins_.end() || *pinned >= span.end) return {};
  return {CUDA_ERROR_NOT_PERMITTED, formatted("page {} is pinned", *pinned)};
}

Status Pager::evict(Span span, Manner manner) {
  if (config_.map_evicted) manner = Manner::wait;
  return run_call(manner, [&](Lock& lock, const TicketRef& ticket) {
    VRAMGUARD_TRY(check_unpinned(span));
    while ((span.first = residency_.next(span.first)) < span.end && !ticket->status.failed())
      VRAMGUARD_TRY(evict_from(lock, span, manner, ticket));
    return Status{};
  });
}

// One step of an eviction, which takes the pages that it has dealt with off the start of `span`.
Status Pager::evict_from(Lock& lock, Span& span, Manner manner, const TicketRef& ticket) {
  std::vector<size_t> pages;
  size_t page = span.first;
  for (; page < span.end && pages.size() < lru_.batch_pages && residency_[page].is_settled();
       page = residency_.next(page + 1)) {
    if (residency_[page].tier == Tier::device && !program_pins_.contains(page)) pages.push_back(page);
  }
  if (!pages.empty()) {
    VRAMGUARD_TRY(lru_.send_out(lock, pages, false, ticket));
    if (!pages.empty()) span.first = pages.back() + 1;
  } else if (page > span.first) {
    span.first = page;
  } else if (manner == Manner::queue && residency_[page].tier != Tier::device && !residency_[page].is_busy) {
    ++span.first;  // It is on its way out already.
  } else {
    residency_.wait(lock);
  }
  return {};
}

Status Pager::discard(Span span) {
  const Range::Scope scope(range_);
  VRAMGUARD_TRY(check_not_captured(driver_, range_.streams()));
  Lock lock = residency_.lock();
  VRAMGUARD_TRY(check_unpinned(span));
  for (size_t page = residency_.next(span.first); page < span.end; page = residency_.next(page + 1)) {
    if (residency_.settled(lock, page).tier != Tier::nowhere && !program_pins_.contains(page))
      VRAMGUARD_TRY(engine_.mover.discard(lock, page, range_.streams()));
  }
  return {};
}

// Nothing says which pages a kernel has written, so all go to the store, which skips what it has.
Status Pager::flush() {
  if (!has_store())
    return {CUDA_ERROR_NOT_SUPPORTED, "there is no store to flush to; set store_path or use_cte"};
  VRAMGUARD_TRY(sync_compute());  // Its kernels may be writing to pages on the host, too.
  VRAMGUARD_TRY(run_call(Manner::wait, [&](Lock& lock, const TicketRef& ticket) {
    for (size_t next = residency_.next(0); next != kNoMoreExtents; next = residency_.next(next)) {
      const size_t first = next;
      VRAMGUARD_TRY(store_->save(lock, next, lru_.batch_pages, ticket->streams));
      if (next != first) continue;
      if (residency_[next].is_settled()) {
        VRAMGUARD_TRY(lru_.make_host_room(lock, lru_.batch_pages));
      } else {
        residency_.wait(lock);
      }
    }
    return Status{};
  }));
  return config_.store->flush();
}

Status Pager::reserve_host(size_t bytes) {
  const size_t slots = bytes / range_.page_size + (bytes % range_.page_size > 0 ? 1 : 0);
  if (slots > in_pages(config_.max_host_bytes, config_)) {
    return {CUDA_ERROR_INVALID_VALUE,
            "that is more than max_host_bytes, " + format_size(config_.max_host_bytes)};
  }
  if (slots > range_.pages) return {CUDA_ERROR_INVALID_VALUE, "that is more than va_size_bytes"};
  HostArena& arena = engine_.arena;
  return run_call(Manner::wait, [&](Lock& lock, const TicketRef& /*ticket*/) {
    while (arena.slots() < slots) {
      VRAMGUARD_TRY(residency_.unlocked(
          lock, [&] { return arena.grow(less_or_zero(slots, arena.slots()), HostUse::pager); }));
    }
    return Status{};
  });
}

Status Pager::trim_host() {
  const Range::Scope scope(range_);
  engine_.arena.trim();
  return {};
}

Status Pager::sync_transfer() {
  Lock lock = residency_.lock();
  residency_.wait(lock, [&] { return prefetcher_->is_idle(); });
  const Status late = engine_.mover.wait_for_jobs(lock);
  lock.unlock();
  const Range::Scope scope(range_);
  const Status own =
      check(driver_, driver_.cuStreamSynchronize(range_.transfer), "the transfer stream failed");
  return late.failed() ? late : own;
}

Status Pager::sync_compute() {
  const Range::Scope scope(range_);
  VRAMGUARD_TRY(check_not_captured(driver_, range_.streams()));
  return wait_for_users(driver_, range_.streams());
}

Tier Pager::tier_of(size_t page) const {
  const Lock lock = residency_.lock();
  return residency_[page].tier;
}

size_t Pager::count_in(std::initializer_list<Tier> tiers) const {
  const Lock lock = residency_.lock();
  size_t count = 0;
  for (const Tier tier : tiers) count += residency_.in(tier).size();
  return count;
}

size_t Pager::entries() const {
  const Lock lock = residency_.lock();
  return residency_.entries();
}

GpuVmmCounters Pager::counters() const {
  const Lock lock = residency_.lock();
  GpuVmmCounters counters = engine_.mover.counters;
  counters.resident_bytes = residency_.resident() * range_.page_size;
  counters.peak_resident_bytes = residency_.peak_resident() * range_.page_size;
  counters.host_bytes = engine_.arena.slots() * range_.page_size;
  return counters;
}

}  // namespace vramguard::vmm
