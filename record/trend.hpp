#pragma once

#include "record/demand_format.hpp"

namespace vramguard::record {

/// Tells memory that grows from step to step from memory that is set up once, or fills a cache.
///
/// It is told each time that one site holds more than ever before. Such a rise begins a new *step* if the
/// process has freed something since the last rise, or has spent time on something else. So a loop that only
/// allocates is one step. The state has a fixed size, however long the run.
class Trend {
 public:
  struct Rise {
    uint64_t unix_us = 0;
    uint64_t clock = 0;
    uint64_t frees = 0;  ///< Of the whole process, so far.
    uint64_t bytes = 0;
    uint64_t count = 0;   ///< Of the site's live allocations.
    uint64_t demand = 0;  ///< Of the whole process on the device.
  };

  /// Returns whether the site has now grown for many steps, with no sign of slowing down.
  bool add(const Rise& rise);

  /// The figures of a site for which `add` has just returned true, without its name and device.
  GrowthBlock describe(const DeviceDemand& device) const;

 private:
  struct Point : Rise {
    uint64_t steps = 0;
  };

  bool is_steady() const;

  // Each of the first three is at a power of two of steps, and twice as far as the one before. So the stretch
  // from `middle_` on is always at least the later half of the run.
  Point early_;
  Point middle_;
  Point late_;
  Point latest_;
};

}  // namespace vramguard::record
