#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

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

/// Thrown when a signal asks the sweep to stop.
struct Interrupted {
  int signal;
};

/// Runs the command many times, each in a session and a folder of its own. No descendant outlives its run,
/// even one that has made itself a daemon, and nothing outlives this object.
class Children : Immovable {
 public:
  using Variables = std::map<std::string, std::string>;

  explicit Children(std::vector<std::string> command);
  ~Children();

  /// Unless `variables` says otherwise, records go to the run's folder.
  void start(size_t job, const Variables& variables, std::optional<Seconds> timeout);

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

  [[noreturn]] void become_command(const std::filesystem::path& folder, const Variables& variables) const;
  std::optional<Ending> reap();
  bool reap_orphan(pid_t pid) const;
  void kill_orphans(const std::string& mark) const;

  std::vector<std::string> command_;
  std::filesystem::path home_;
  sigset_t awaited_{};
  sigset_t mask_before_{};
  size_t started_ = 0;
  std::map<pid_t, Run> runs_;
};

}  // namespace vramguard::cli
