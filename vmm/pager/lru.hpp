#pragma once

#include "vmm/engine/store_tier.hpp"
#include "vmm/pager/range.hpp"

namespace vramguard::vmm {

/// The pager's policy. It keeps the device within `max_resident_bytes` and the host within `max_host_bytes`,
/// by sending on the pages that were touched longest ago. It keeps no state of a page: that is the engine's,
/// whose lock guards this too.
class Lru {
 public:
  /// One call's wish for pages.
  struct Touch {
    TicketRef ticket;
    bool waits;  ///< Until they have arrived. Otherwise until their copies are queued.
    uint64_t evicts_up_to = UINT64_MAX;  ///< The latest use of a page that may give way.
  };

  /// `store` is null where pages cannot go on from the host.
  Lru(Engine& engine, StoreTier* store, const GpuVmmConfig& config);

  /// Pins a span for the length of a touch, so that two touches do not evict each other's pages.
  Status pin(Lock& lock, Span span);
  void unpin(Span span);
  bool could_pin(Span span) const { return unpinned_in(span) <= unpinned_budget(); }
  size_t unpinned_budget() const { return budget_ - residency_.pinned(); }

  /// The span is pinned.
  Status bring(Lock& lock, Span span, const Touch& touch);

  /// Begins the arrival of the absent pages at the span's start, as far as there is room without waiting.
  Batch begin_arrivals(Span span);

  /// `pages` are settled on the device. It is left with those that went, which may be none if host room had
  /// to be made.
  Status send_out(Lock& lock, std::vector<size_t>& pages, bool is_swap, const TicketRef& ticket);

  /// One step towards free slots: more memory, or else the coldest pages to the store, or else a wait for
  /// another thread's work.
  Status make_host_room(Lock& lock, size_t slots);

  const size_t batch_pages;

 private:
  size_t unpinned_in(Span span) const;
  size_t count_absent(Span span) const;
  Status queue_absent(Lock& lock, Span span, const Touch& touch);
  Status bring_in_or_wait(Lock& lock, Batch arrivals, const TicketRef& ticket);
  Status make_device_room(Lock& lock, Span span, const Touch& touch);

  Engine& engine_;
  Residency& residency_ = engine_.residency;
  StoreTier* const store_;
  const size_t budget_;       // In pages.
  const size_t most_parked_;  // Pages on the host, where one slot must stay free for others to pass through.
  size_t touches_ = 0;        // That have their pages pinned.
};

}  // namespace vramguard::vmm
