#include "vmm/pager/prefetcher.hpp"

namespace vramguard::vmm {

Prefetcher::Prefetcher(Engine& engine, Lru& lru, const Range& range, const GpuVmmConfig& config)
    : engine_(engine), lru_(lru), range_(range), window_(config.prefetch_window) {
  // With `map_evicted` no mapping may change once the program's call has returned.
  if (window_ > 0 && !config.map_evicted) thread_ = std::thread([this] { run_thread(); });
}

Prefetcher::~Prefetcher() {
  Lock lock = residency_.lock();
  is_ending_ = true;
  lock.unlock();
  residency_.notify();
  if (thread_.joinable()) thread_.join();
}

void Prefetcher::prefetch(Lock& lock, size_t first, uint64_t evicts_up_to) {
  const size_t end = first + std::min({window_, range_.pages - first, lru_.unpinned_budget() / 2});
  const auto needs_no_wait = [&](size_t page) {
    return residency_[page].tier != Tier::store && !residency_[page].is_mapped_on_host;
  };
  for (size_t page = first; page < end;) {
    // A page that is mapped on the host may be in use where it is.
    if (const Extent& extent = residency_[page];
        !extent.is_busy && (extent.is_mapped_on_host || residency_.keep_on_device(page))) {
      ++page;
      continue;
    }
    size_t ready = page;
    while (ready < end && needs_no_wait(ready)) ++ready;
    Batch arrivals = lru_.begin_arrivals({page, ready});
    if (arrivals.empty()) {
      if (thread_.joinable()) wanted_ = Wish{{page, end}, evicts_up_to};
      residency_.notify();
      return;
    }
    page += arrivals.size();
    if (engine_.mover.bring_in(lock, std::move(arrivals), new_ticket()).failed()) return;
  }
}

void Prefetcher::run_thread() {
  const Range::Scope scope(range_);
  Lock lock = residency_.lock();
  while (true) {
    residency_.wait(lock, [&] { return wanted_ || is_ending_; });
    if (is_ending_ || !wanted_) return;
    const auto [span, evicts_up_to] = *wanted_;
    wanted_.reset();
    is_working_ = true;
    if (lru_.could_pin(span) && !lru_.pin(lock, span).failed()) {
      lru_.bring(lock, span, {new_ticket(), true, evicts_up_to});
      lru_.unpin(span);
    }
    is_working_ = false;
    residency_.notify();
  }
}

}  // namespace vramguard::vmm
