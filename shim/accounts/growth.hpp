#pragma once

#include <mutex>
#include <unordered_map>

#include "record/sites.hpp"
#include "record/trend.hpp"
#include "shim/accounts/demand.hpp"

namespace vramguard {

/// Finds the sites whose memory grows from step to step, and shows them in the record and to `top`. It prints
/// nothing. Safe to use from any thread.
///
/// It acts only when a site holds more than it ever has, which in a steady loop is never.
class Growth {
 public:
  Growth(Demand& demand, record::Writer& record, LiveFigures& live)
      : demand_(demand), record_(record), live_(live) {}

  /// After a site has been given memory, and has risen.
  void note_rise(const Site& site);

  /// The state of the process, for a holder of `count` allocations that has just reached `bytes`.
  record::Trend::Rise rise_to(CUdevice device, uint64_t bytes, uint64_t count) const;

  /// Shows a steady trend. `key` tells it from others, and it keeps the first site that it was shown with.
  void show(uint64_t key, const Site& site, const record::Trend& trend);

 private:
  struct Shown {
    const Site* site = nullptr;
    record::GrowthBlock* in_record = nullptr;  // Null if the record is full.
  };

  void show_live(uint64_t key, const Site& site, const record::GrowthBlock& block);

  Demand& demand_;
  record::Writer& record_;
  LiveFigures& live_;
  std::mutex mutex_;
  std::unordered_map<const Site*, record::Trend> trends_;
  std::unordered_map<uint64_t, Shown> shown_;
  std::array<uint64_t, LiveFigures::kGrowingSites> live_keys_{};
};

}  // namespace vramguard
