#pragma once

#include "vmm/pager/prefetcher.hpp"

namespace vramguard::vmm {

/// The pager library's calls, on pages that are known to be within its range. It owns an engine, in which
/// each page is an extent, and the policy that drives it. Safe from any thread.
class Pager {
 public:
  enum class Manner : uint8_t { wait, queue };

  /// The configuration has its defaults filled in, and its store made. Nothing else may be called if `open`
  /// fails.
  Pager(const Driver& driver, GpuVmmConfig config);
  ~Pager();
  Status open();

  Status touch(Span span, Manner manner);
  Status pin(Span span);
  Status unpin(Span span);
  Status evict(Span span, Manner manner);
  Status discard(Span span);
  Status flush();
  Status reserve_host(size_t bytes);
  Status trim_host();
  Status sync_transfer();
  Status sync_compute();

  Tier tier_of(size_t page) const;
  size_t count_in(std::initializer_list<Tier> tiers) const;
  size_t entries() const;
  GpuVmmCounters counters() const;
  const Range& range() const { return range_; }
  bool has_store() const { return config_.store != nullptr; }

 private:
  Status run_call(Manner manner, FunctionRef<Status(Lock&, const TicketRef&)> body);
  void drop_pins(Span span);
  Status check_unpinned(Span span) const;
  Status evict_from(Lock& lock, Span& span, Manner manner, const TicketRef& ticket);

  const Driver& driver_;
  const GpuVmmConfig config_;
  const Settings settings_ = load_settings(environ).settings;
  Range range_{driver_};
  HostBudget budget_{settings_};
  Frames frames_{driver_, config_.device, config_.map_evicted};
  Engine engine_;
  Residency& residency_ = engine_.residency;
  const std::unique_ptr<StoreTier> store_;
  Lru lru_;
  std::unique_ptr<Prefetcher> prefetcher_;
  std::multiset<size_t> program_pins_;  // The engine's lock guards it.
};

}  // namespace vramguard::vmm
