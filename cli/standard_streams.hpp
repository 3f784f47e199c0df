// Checks the command's standard output in one place, so that no subcommand has to.
#pragma once

#include "common/result.hpp"

namespace vramguard::cli {

/// From now on, `stdout` and `std::cout` remember their first write error, and no file that we open can get
/// the descriptor of a standard stream that is closed.
void guard_standard_streams();

/// Flushes standard output. An error says why some of what was printed is lost.
Result<void> finish_standard_output();

}  // namespace vramguard::cli
