// The answer of `fit`, for people and for programs.
#pragma once

#include "cli/fit/answer.hpp"

namespace vramguard::cli {

struct FitView {
  const CommandPattern& command;
  const Words& typed;  ///< The command as it was given.
  const FitRuns& runs;
  const Answer& answer;
};

std::string fit_as_text(const FitView& fit);
Json fit_as_json(const FitView& fit);

/// Why a run that went wrong has ended the search, with the end of what it wrote to standard error.
std::string describe_trouble(const FitView& fit, const Measurement& run);

}  // namespace vramguard::cli
