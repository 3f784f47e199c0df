// What the library of death_watch.cpp tells the runner.
#pragma once

#include <cstdint>

namespace vramguard::cli {

/// In the environment of every process of a run: the run's folder, with a slash at its end. It does not start
/// with `VRAMGUARD_`, which is for settings.
inline constexpr const char* kRunVariable = "SWEPT_BY_VRAMGUARD";

/// In that folder. Notes are appended to it, each with one write.
inline constexpr const char* kDeathNotesFile = "deaths";

/// In that folder too. Each process appends a `size_t`: the run's bytes of output at its first allocation.
inline constexpr const char* kEarlyOutputFile = "early-output";

struct DeathNote {
  enum class Type : uint8_t {
    reaped,             ///< `value` is the status that the process's parent was given.
    exited_in_handler,  ///< The process exited from its own handler for the signal `value`.
    signalled,          ///< Another process sent it the signal `value`. A `pid` below 1 is a group.
  };

  Type type;
  int32_t pid;  ///< Of a reaped process, zero if it is not known.
  int32_t value;
};

}  // namespace vramguard::cli
