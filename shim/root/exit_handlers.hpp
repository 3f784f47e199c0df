// What the shim does when the process ends. Nothing is set up until there is something to do.
#pragma once

namespace vramguard {

/// At `exit`: closes the record, and prints the latest out-of-memory report if the status is not zero.
/// The shim's own `_exit`, `_Exit` and `quick_exit` do the same, as far as that is safe in a signal handler.
void install_exit_handler();

/// At an abort or a crash too: notes the signal in the record and prints the report, unless the program
/// handles those signals itself. The shim's own `raise` does the same for a handler that passes one on.
void install_crash_handlers();

}  // namespace vramguard
