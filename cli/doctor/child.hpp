// Each check runs in a process of its own, since what it tries may crash, hang or end a context.
#pragma once

#include <vector>

#include "cli/doctor/finding.hpp"
#include "common/durations.hpp"
#include "common/function_ref.hpp"
#include "common/result.hpp"

namespace vramguard::cli {

/// What a child left behind.
struct ChildResult {
  std::string output;
  /// Fails unless it exited with 0: "died of ...", with the last line of its standard error.
  Result<void> ending;
  std::vector<Finding> findings;  ///< Those that it reported before it ended.
};

using Report = FunctionRef<void(const Finding&)>;

/// Runs `body` in a child, which exits with what it returns. This process must not have started the driver.
ChildResult run_in_child(Seconds timeout, FunctionRef<int(Report)> body);

/// Runs `script` in a child, with `python`, or else in the first Python on the `PATH`.
ChildResult run_python(const std::optional<std::string>& python, const char* script, Seconds timeout);

}  // namespace vramguard::cli
