#pragma once

#include "vmm/pager/lru.hpp"

namespace vramguard::vmm {

/// Brings in the pages after those that were touched. That is a hint, and is dropped if it cannot be queued.
/// What needs no waiting is queued by the touch itself. The rest, which needs room made or the store read, is
/// left to a thread that this owns. The engine's lock guards it.
class Prefetcher {
 public:
  Prefetcher(Engine& engine, Lru& lru, const Range& range, const GpuVmmConfig& config);

  /// Waits for the prefetch that is under way. The caller does not have the lock.
  ~Prefetcher();

  /// The thread runs late, so it must not take a page that this touch, or a later one, has promised to the
  /// program: `evicts_up_to` is the clock before the touch.
  void prefetch(Lock& lock, size_t first, uint64_t evicts_up_to);

  /// Drops what the thread has not begun.
  void cancel() { wanted_.reset(); }
  bool is_idle() const { return !wanted_ && !is_working_; }

 private:
  struct Wish {
    Span span;
    uint64_t evicts_up_to;
  };

  TicketRef new_ticket() const { return std::make_shared<Ticket>(range_.streams(), true); }
  void run_thread();

  Engine& engine_;
  Residency& residency_ = engine_.residency;
  Lru& lru_;
  const Range& range_;
  const size_t window_;
  std::optional<Wish> wanted_;
  bool is_working_ = false;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace vramguard::vmm
