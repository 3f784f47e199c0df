#pragma once

#include "cli/fit/curve.hpp"
#include "cli/fit/measurement.hpp"

namespace vramguard::cli {

/// Predicts a command's need at a larger number, from how each of its sites has grown.
///
/// The peak is often in one phase of a small run and in another of a large one. So a site's curve comes from
/// its own peaks, whenever those were, and its weight from its part in the largest run's peak.
class Forecast {
 public:
  /// Takes the runs that completed, in order of their numbers. There must be one.
  explicit Forecast(std::span<const Measurement* const> runs);

  double expected(double number) const;

  /// If every site had its peak at the same moment.
  double at_most(double number) const;

 private:
  struct Part {
    Curve curve;
    double own_peak;
    double weight;
  };

  double need_;
  double need_per_demand_;
  std::vector<Part> parts_;
};

}  // namespace vramguard::cli
