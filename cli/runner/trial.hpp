#pragma once

#include "cli/runner/children.hpp"
#include "cli/runner/deaths.hpp"
#include "record/record_reader.hpp"

namespace vramguard::cli {

/// Contents, by path.
using Files = std::map<std::string, std::string>;

/// What one run of the command left behind: its output, its records, and how its processes ended.
struct Trial {
  /// Reads the run's folder, and removes it.
  explicit Trial(const Ending& ending);

  bool succeeded() const { return !ending.timed_out && ending.wait_status == 0; }

  /// `exit status 1`, `signal 6 (Aborted)`, or `still running after 30 s`.
  std::string how_it_ended() const;

  /// `process 42 died of signal 6 (Aborted)`, if a record says so.
  std::optional<std::string> recorded_crash() const;

  Ending ending;
  std::string output;
  size_t output_before_work = 0;  ///< How many of its bytes came before the first allocation.
  Files files;                    ///< Those that are compared. The caller reads them.
  std::string last_errors;        ///< The end of its standard error.
  bool spoke_of_lost_context = false;
  std::vector<record::Run> records;
  std::vector<Death> deaths;
};

/// `process 42 died of signal 6 (Aborted)`.
std::string describe(const Death& death);

}  // namespace vramguard::cli
