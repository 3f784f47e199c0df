#pragma once

#include <deque>

#include "cli/fit/command_pattern.hpp"
#include "cli/fit/measurement.hpp"
#include "common/sizes.hpp"

namespace vramguard::cli {

struct FitOptions {
  size_t least = 1;
  size_t most = 0;  ///< Zero is none.
  size_t step = 1;
  std::optional<Size> margin;
  double tolerance = 0.05;
  std::optional<Seconds> timeout;
  std::string keep;  ///< The folder for each run's output and records.
  bool estimates_only = false;
};

/// A site that takes a share of whatever the device has.
struct Preallocation {
  Holding site;
  double share;
};

/// Makes the runs of one `fit`, one at a time, and shows their progress. It owns what they measured. The
/// environment must be ready for the shim. Running throws `Interrupted`.
class FitRuns {
 public:
  FitRuns(const CommandPattern& command, const FitOptions& options);

  /// The result stays valid as long as this object.
  const Measurement& run(const Conditions& conditions);

  /// If one request took much of the room in `completed`, repeats that run with less room, to see whether the
  /// request shrinks too.
  void look_for_preallocation(const Measurement& completed);

  const std::deque<Measurement>& all() const { return all_; }
  const std::optional<Preallocation>& preallocation() const { return preallocation_; }

  /// The host memory that the user's own `--spill` adds to the room.
  uint64_t room_on_host() const { return room_on_host_; }

 private:
  std::optional<Seconds> timeout_for(const Conditions& conditions) const;
  void keep(const Ending& ending) const;

  const CommandPattern& command_;
  const FitOptions& options_;
  uint64_t most_lent_ = 0;
  uint64_t room_on_host_ = 0;
  Children children_;
  Judge judge_;
  Symbols symbols_;
  std::deque<Measurement> all_;
  std::optional<Preallocation> preallocation_;
};

}  // namespace vramguard::cli
