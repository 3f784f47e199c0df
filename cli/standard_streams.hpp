// The command's own standard output, whose failure no subcommand has to check for.
#pragma once

#include <optional>

#include "common/result.hpp"

namespace vramguard::cli {

/// From now on, `stdout` and `std::cout` keep the cause of their first failure, and no file that we open can
/// take the place of a standard stream that is closed.
void guard_standard_streams();

/// Flushes standard output. An error says why some of what was printed is lost.
Result<void> finish_standard_output();

}  // namespace vramguard::cli
