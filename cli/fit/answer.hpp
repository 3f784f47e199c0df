// What `fit` has found.
#pragma once

#include "cli/fit/runs.hpp"

namespace vramguard::cli {

/// Why no larger number is the answer.
enum class Bound : uint8_t { memory, forecast, max, no_growth };

/// A little more than fits, and what that costs with spill.
struct NextSize {
  uint64_t number = 0;
  uint64_t need = 0;                     ///< Predicted.
  const Measurement* spilled = nullptr;  ///< Its run with spill, if one was made.
};

/// It points into the `FitRuns`. With neither `best` nor `trouble`, nothing fits.
struct Answer {
  const Measurement* best = nullptr;     ///< The run that the answer rests on.
  const Measurement* refused = nullptr;  ///< The nearest that ran out of memory.
  const Measurement* trouble = nullptr;  ///< One that failed for another reason, and so ended the search.

  // With `{}`.
  std::vector<const Measurement*> completed = {};  ///< In order of their numbers.
  Bound bound = Bound::memory;
  std::optional<NextSize> next = {};

  // Without it.
  const Measurement* unconstrained = nullptr;  ///< The first run that completed.
  uint64_t needed_bytes = 0;
  bool is_confirmed = false;  ///< The command has run within it.
};

/// Finds the largest number with which the command completes.
Answer find_largest(FitRuns& runs, const FitOptions& options);

/// Finds the smallest limit within which the command completes.
Answer find_need(FitRuns& runs, const FitOptions& options);

}  // namespace vramguard::cli
