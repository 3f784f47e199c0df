// Writing from inside someone else's process. These functions are safe in a signal handler.
#pragma once

#include <string_view>

namespace vramguard {

/// Writes without raising SIGPIPE or SIGXFSZ, and gives up on a reader that takes nothing for two seconds.
/// Returns 0, or an `errno` value.
int write_harmlessly(int descriptor, std::string_view bytes);

/// Whether descriptor 2 is standard error. Once that is closed, the next file that the program opens gets the
/// number, and must not get our messages.
bool has_standard_error();

/// The program has just put a file at descriptor 2 on purpose.
void note_redirected_standard_error();

}  // namespace vramguard
