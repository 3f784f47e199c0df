#pragma once

#include "cli/fit/measurement.hpp"

namespace vramguard::cli {

/// A run's demand, by holder and by the user's line, split into what is fixed and what grows with the number.
struct Breakdown {
  struct Share {
    double bytes() const { return fixed + growing; }

    double fixed = 0;
    double growing = 0;
  };

  /// Takes runs that completed, in order of their numbers, and describes the last. With one, all is fixed.
  explicit Breakdown(std::span<const Measurement* const> runs);

  bool is_split;
  Share all;
  std::map<std::string, Share> by_holder;
  std::map<std::string, Share> by_line;
  /// The power of the number with which the growing part rose, into the last run.
  std::optional<double> power;
};

}  // namespace vramguard::cli
