// Each check runs in a process of its own, since what it tries may crash, hang or end a context.
#pragma once

#include <chrono>
#include <vector>

#include "cli/doctor/finding.hpp"
#include "common/function_ref.hpp"
#include "common/result.hpp"

namespace vramguard::cli {

using Patience = std::chrono::duration<double>;

struct Attempt {
  std::string output;
  /// Fails unless it exited with 0: "died of ...", with the last line of its standard error.
  Result<void> ending;
  std::vector<Finding> findings;  ///< As far as it got.
};

using Report = FunctionRef<void(const Finding&)>;

/// Runs `body` in a child, which exits with what it returns. This process must not have started the driver.
Attempt run_apart(Patience patience, FunctionRef<int(Report)> body);

/// Runs `script` apart, in `python`, or else in the first Python on the `PATH`.
Attempt run_python(const std::optional<std::string>& python, const char* script, Patience patience);

}  // namespace vramguard::cli
