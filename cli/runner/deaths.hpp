// Which processes of a run crashed, from the notes that death_watch.cpp leaves.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <vector>

#include "common/result.hpp"

namespace vramguard::cli {

struct Death {
  pid_t pid;  ///< Zero if it is not known.
  int signal;
};

/// Puts the library in the environment. Call it before the shim is added, so that it stands in front.
Result<void> preload_death_watch();

/// For a process that the run left to us to reap.
void note_reaped(const std::filesystem::path& run_folder, pid_t pid, int wait_status);

/// Those that died of a signal other than SIGPIPE, unless another process of the run sent it.
std::vector<Death> read_deaths(const std::filesystem::path& run_folder);

}  // namespace vramguard::cli
