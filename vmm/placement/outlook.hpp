#pragma once

#include "vmm/placement/history.hpp"

#include <algorithm>

namespace vramguard::vmm {

/// When each extent is expected to be used, counted in pieces of work from the latest, which is at zero.
class Outlook {
 public:
  static constexpr uint32_t kNever = UINT32_MAX;

  /// Work that loses less than this in place is no reason to move an extent, or to keep one.
  static constexpr float kNegligible = 0.01F;

  Outlook(const History& history, size_t extents)
      : period_(static_cast<uint32_t>(history.period())), uses_(extents) {
    if (history.now() == 0) return;
    size_t count = 0;
    for (uint32_t time = 0; time < std::max(period_, 1U) && count < kMostUses; ++time) {
      for (const Reach& reach : history.ahead(time)) {
        if (reach.cost < kNegligible) continue;
        count += reach.count;
        for (uint32_t extent = reach.first; extent < std::min<size_t>(reach.end(), extents); ++extent) {
          std::vector<Use>& uses = uses_[extent];
          if (uses.empty() || uses.back().time != time) uses.push_back({time, 0});
          uses.back().cost += reach.cost;
        }
      }
    }
  }

  /// The first use at `from` or later, in the next period if need be.
  uint32_t next_use(uint32_t extent, uint32_t from = 0) const {
    const std::vector<Use>& uses = uses_[extent];
    const auto next = std::ranges::lower_bound(uses, from, {}, &Use::time);
    if (next != uses.end()) return next->time;
    return uses.empty() || period_ == 0 ? kNever : period_ + uses.front().time;
  }

  /// What the uses before `until` lose if the extent is on the host.
  float cost_before(uint32_t extent, uint32_t until) const {
    float cost = 0;
    for (const Use& use : uses_[extent]) {
      if (use.time >= until) break;
      cost += use.cost;
    }
    return until == kNever && period_ > 0 ? cost * kPeriodsAhead : cost;
  }

 private:
  /// Bounds the time that a plan takes. What lies further ahead counts as never.
  static constexpr size_t kMostUses = 100000;

  /// How often a period is trusted to come round.
  static constexpr float kPeriodsAhead = 8;

  struct Use {
    uint32_t time;
    float cost;
  };

  uint32_t period_;
  std::vector<std::vector<Use>> uses_;
};

}  // namespace vramguard::vmm
