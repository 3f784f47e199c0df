#pragma once

#include "cli/doctor/apart.hpp"
#include "common/settings.hpp"

namespace vramguard::cli {

/// Starts this command again as `vramguard run` would start a program, and has it look for the shim.
Finding check_shim(Patience patience);

/// In the command that `check_shim` started, the exit status of that look. Nothing in any other.
std::optional<int> answer_shim_check();

/// Whether the host has memory to lend and to spill into.
Finding check_host(const Settings& settings);

struct DriverFindings {
  bool is_simulated = false;
  std::vector<Finding> findings;
};

/// The driver, and then each of its devices.
DriverFindings check_driver(Patience patience);

/// Whether sites get lines of Python. Nothing if `python` cannot be asked, which `check_warp` reports.
std::optional<Finding> check_python(const std::optional<std::string>& python, Patience patience);

/// The Warp that `python` would import, or else the first Python on the `PATH`.
Finding check_warp(const std::optional<std::string>& python, Patience patience);

}  // namespace vramguard::cli
