// An allocator that is refused often empties its cache and asks again, so the program never hears of the
// failure. Such a run is repeated with the retry failing too. Each run is graded before the next is tried, so
// a further failure never hides what an earlier one did.
#pragma once

#include "cli/runner/trial.hpp"

namespace vramguard::cli {

/// The sites at which one run's requests fail, in turn. The first is the one that is being swept.
using FailedSites = std::vector<uint64_t>;

struct Failures {
  FailedSites sites;
  bool stays_full = false;  ///< After the last of them, every request fails.
};

class RetryFinder {
 public:
  explicit RetryFinder(const Trial& clean);

  /// `failed`, and the retry that got round those failures in `trial`. Null if there was none. Once the list
  /// can grow no longer, the device stays full instead.
  std::optional<Failures> with_retry(const FailedSites& failed, const Trial& trial) const;

 private:
  std::map<uint64_t, uint64_t> clean_requests_;  // By site.
};

}  // namespace vramguard::cli
