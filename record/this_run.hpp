// A run is all the processes that one command started. They must not replace each other's records, and a view
// must not take two runs' records for one job's.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace vramguard::record {

uint64_t unix_ms();

struct RunIdentity {
  uint64_t id = 0;
  uint64_t started_unix_ms = 0;
};

/// The run that `vramguard run` began. Without that command, it is the run of this process's oldest ancestor
/// that was started with the same `VRAMGUARD_REPORT`.
RunIdentity this_run();

/// For `vramguard run`, once its settings are in the environment: names a new run there, and notes in the
/// earlier records of that name that they are out of date. A nested command with the same `VRAMGUARD_REPORT`
/// stays in the outer one's run.
void begin_run();

/// This process's command line, with its secrets masked.
std::vector<std::string> own_command();

}  // namespace vramguard::record
