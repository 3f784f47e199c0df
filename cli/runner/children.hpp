#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "cli/flags.hpp"
#include "common/durations.hpp"
#include "common/immovable.hpp"

namespace vramguard::cli {

/// How one run of the command ended.
struct Ending {
  size_t job;
  std::filesystem::path folder;  ///< Holds `stdout`, `stderr`, the notes of deaths, and `records/`.
  int wait_status;
  bool timed_out;
  Seconds duration;
};

/// Thrown when a signal asks the command to stop.
struct Interrupted {
  /// Ends the process by the same signal, so that a script that called it stops too.
  int pass_on() const;

  int signal;
};

/// Runs commands many times, each in a session and a folder of its own. No descendant outlives its run,
/// even one that has made itself a daemon, and nothing outlives this object.
class Children : Immovable {
 public:
  using Variables = std::map<std::string, std::string>;

  Children();
  ~Children();

  /// Unless `variables` says otherwise, records go to the run's folder.
  void start(size_t job, const Words& command, const Variables& variables, std::optional<Seconds> timeout);

  /// Waits for a run to end or to time out. The caller removes its folder.
  Ending wait();

  size_t running() const { return runs_.size(); }

 private:
  using Clock = std::chrono::steady_clock;
  struct Run {
    size_t job;
    std::filesystem::path folder;
    Clock::time_point start;
    std::optional<Seconds> timeout;
    bool timed_out = false;
  };

  [[noreturn]] void become_command(const std::filesystem::path& folder, const Words& command,
                                   const Variables& variables) const;
  std::optional<Ending> reap();
  bool reap_orphan(pid_t pid) const;
  void kill_orphans(const std::string& mark) const;

  std::filesystem::path home_;
  sigset_t awaited_{};
  sigset_t mask_before_{};
  size_t started_ = 0;
  std::map<pid_t, Run> runs_;
};

}  // namespace vramguard::cli
