#pragma once

#include "cli/doctor/child.hpp"
#include "common/settings.hpp"

namespace vramguard::cli {

/// Starts this command again as `vramguard run` would start a program, and has it look for the shim.
Finding check_shim(Seconds timeout);

/// In the command that `check_shim` started, looks for the shim and returns the exit status. Empty in any
/// other.
std::optional<int> answer_shim_check();

/// Whether the host has memory to lend and to spill into.
Finding check_host(const Settings& settings);

struct DriverFindings {
  bool is_simulated = false;
  std::vector<Finding> findings;
};

/// The driver, and then each of its devices.
DriverFindings check_driver(Seconds timeout);

/// Whether sites get lines of Python. Nothing if `python` cannot be asked, which `check_warp` reports.
std::optional<Finding> check_python(const std::optional<std::string>& python, Seconds timeout);

/// The Warp that `python` would import, or else the first Python on the `PATH`.
Finding check_warp(const std::optional<std::string>& python, Seconds timeout);

}  // namespace vramguard::cli
