// Reads the records that `vramguard report` was given, and warns of all that could mislead in them.
#pragma once

#include "cli/flags.hpp"
#include "common/function_ref.hpp"
#include "record/record_reader.hpp"

namespace vramguard::cli {

struct Records {
  std::vector<record::Run> runs;      ///< Those that could be read.
  std::vector<std::string> warnings;  ///< They have already been printed on standard error.
};

/// `on_read` gets each record before the next is read.
Records read_records(const Words& files, bool needs_events, FunctionRef<void(record::Run&)> on_read);

/// Frees the sites and the timeline, and keeps what identifies the run.
void drop_details(record::Run& run);

}  // namespace vramguard::cli
