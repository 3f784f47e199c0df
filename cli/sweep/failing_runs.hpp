#pragma once

#include "cli/sweep/retries.hpp"
#include "cli/sweep/site_order.hpp"
#include "cli/sweep/sweeper.hpp"

namespace vramguard::cli {

/// The `vramguard run` command that fails these sites as the sweep does.
void set_reproduce_command(SweptSite& site, const Failures& failed, const Sweep& sweep);

/// The runs in which an allocation fails: one for each site, and one more for each retry there.
class FailingRuns {
 public:
  using Clock = std::chrono::steady_clock;

  /// What the clean runs have shown. It must outlive this object, as must the other arguments.
  struct Baseline {
    const Trial& clean;
    const Expected& expected;
    Seconds timeout;
    Clock::time_point sweep_start;
  };

  FailingRuns(Sweep& sweep, const SweepOptions& options, const Baseline& baseline, Children& children,
              ResultFiles& files);

  /// Grades each of the sweep's sites, or marks it as left out once the budget is spent.
  void run_all();

 private:
  bool may_start_another_site() const;
  void start(size_t index, Failures failed);
  void grade_next_ending();

  Sweep& sweep_;
  const SweepOptions& options_;
  const Baseline& baseline_;
  Children& children_;
  ResultFiles& files_;
  const RetryFinder retries_{baseline_.clean};
  std::map<size_t, Failures> failed_;  // Of each site that has been started, in its latest run.
  size_t sites_done_ = 0;
  Seconds time_of_sites_done_{};
};

}  // namespace vramguard::cli
