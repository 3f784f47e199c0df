// The result of a sweep.
#pragma once

#include "cli/render/site.hpp"
#include "cli/sweep/grade.hpp"

namespace vramguard::cli {

struct SweptSite {
  SiteView view;
  std::string reproduce = {};
  Grade grade = {};
  std::string reproduce_masked = {};  ///< Without its secrets, for what is passed on.
};

struct Sweep {
  std::vector<std::string> command;
  bool is_simulated = false;
  std::optional<std::string> variation = {};
  std::vector<SweptSite> sites = {};
  size_t lines_compared = 0;  ///< Of standard output.
  std::vector<std::string> files_compared = {};
  std::vector<std::string> errors = {};  ///< Why the sweep cannot pass, whatever its sites did.

  bool has_compared_something() const { return lines_compared > 0 || !files_compared.empty(); }
  size_t count(Outcome outcome) const;
  size_t bad_count() const;
};

/// Each site that was bad or untested, what was compared, and a last line of counts.
std::string sweep_as_text(const Sweep& sweep);

// These two mask the secrets of the command.
Json sweep_as_json(const Sweep& unmasked);
std::string sweep_as_junit(const Sweep& unmasked);

/// A bar on a terminal; elsewhere a line for each tenth.
void show_progress(size_t done, size_t all, size_t bad);
void end_progress();

}  // namespace vramguard::cli
