#pragma once

#include "cli/render/sweep.hpp"

namespace vramguard::cli {

struct SweepOptions {
  size_t jobs = 1;
  std::optional<Seconds> timeout;
  std::optional<Seconds> budget;  ///< For the whole sweep, with its clean runs.
  std::vector<Pattern> filters;
  Comparison comparison;
  bool stays_full = false;
  bool lists_only = false;
};

/// Finds the command's sites, fails each in turn, and ends with a clean run. The environment must be ready
/// for the shim. An error says why the command cannot be swept. Throws `Interrupted`.
Result<Sweep> run_sweep(const std::vector<std::string>& command, const SweepOptions& options);

}  // namespace vramguard::cli
