#include "cli/runner/children.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <system_error>

#include "cli/command.hpp"
#include "cli/launch.hpp"
#include "cli/runner/death_note.hpp"
#include "cli/runner/deaths.hpp"
#include "common/poll.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

namespace fs = std::filesystem;

std::vector<pid_t> own_children() {
  std::vector<pid_t> children;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/proc", ignored)) {
    const auto pid = parse_count(entry.path().filename().string());
    const auto status = pid ? read_file(entry.path() / "status") : std::nullopt;
    if (status && number_after(*status, "PPid:") == getpid()) children.push_back(static_cast<pid_t>(*pid));
  }
  return children;
}

void redirect(int descriptor, const fs::path& path, int flags) {
  const int file = open(path.c_str(), flags, 0600);
  if (file < 0 || dup2(file, descriptor) < 0) _exit(126);
  if (file != descriptor) close(file);
}

}  // namespace

int Interrupted::pass_on() const {
  say("interrupted");
  std::raise(signal);
  return 128 + signal;
}

Children::Children() {
  // The signals are handled only in `wait`, so that none arrives while `runs_` is being changed.
  sigemptyset(&awaited_);
  std::signal(SIGCHLD, SIG_DFL);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      sigaddset(&awaited_, number);
  }
  sigprocmask(SIG_BLOCK, &awaited_, &mask_before_);
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  std::string home = fs::absolute(fs::temp_directory_path()) / "vramguard-runs-XXXXXX";
  if (mkdtemp(home.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), "cannot make " + home);
  home_ = home;
}

Children::~Children() {
  for (const auto& [pid, run] : runs_) kill(-pid, SIGKILL);
  runs_.clear();
  try {
    kill_orphans("");
  } catch (const std::exception& error) {
    say(std::string("cannot look for processes left behind: ") + error.what());
  }
  std::error_code ignored;
  fs::remove_all(home_, ignored);
  sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
}

void Children::become_command(const fs::path& folder, const Words& command,
                              const Variables& variables) const {
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
  const rlimit no_core{0, 0};  // Hundreds of runs may crash.
  setrlimit(RLIMIT_CORE, &no_core);
  redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
  redirect(STDOUT_FILENO, folder / "stdout", O_WRONLY | O_CREAT | O_APPEND);
  redirect(STDERR_FILENO, folder / "stderr", O_WRONLY | O_CREAT | O_APPEND);
  setenv(kRunVariable, (folder / "").c_str(), 1);
  if (!variables.contains("VRAMGUARD_REPORT"))
    setenv("VRAMGUARD_REPORT_EVENTS", "0", 1);  // No grade needs them.
  setenv("VRAMGUARD_REPORT", (as_report_pattern(folder.string()) + "/records/%p").c_str(), 1);
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  _exit(Launch::exec(command));
}

void Children::start(size_t job, const Words& command, const Variables& variables,
                     std::optional<Seconds> timeout) {
  const fs::path folder = home_ / std::to_string(++started_);
  fs::create_directories(folder / "records");
  const pid_t pid = fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "cannot start a run");
  if (pid == 0) become_command(folder, command, variables);
  runs_.emplace(pid, Run{job, folder, Clock::now(), timeout});
}

/// Returns whether it had ended. If its run is still going, how it ended is noted for that run.
bool Children::reap_orphan(pid_t pid) const {
  const auto run = runs_.find(getsid(pid));
  int status = 0;
  if (waitpid(pid, &status, WNOHANG) != pid) return false;
  if (run != runs_.end()) note_reaped(run->second.folder, pid, status);
  return true;
}

// As subreaper this process inherits each orphan, and then in turn that one's children.
void Children::kill_orphans(const std::string& mark) const {
  poll_until(std::chrono::seconds(30), [&] {
    bool found = false;
    for (const pid_t pid : own_children()) {
      if (runs_.contains(pid)) continue;
      // While other runs go on, only this one's are killed. One that cleared its environment waits for the
      // end.
      const std::string variables = read_file("/proc/" + std::to_string(pid) + "/environ").value_or("");
      const bool is_doomed = runs_.empty() || variables.find(mark) != std::string::npos;
      if (is_doomed) kill(pid, SIGKILL);
      found = reap_orphan(pid) || is_doomed || found;
    }
    return !found;
  });
}

std::optional<Ending> Children::reap() {
  for (auto& [pid, run] : runs_) {
    const Seconds age = Clock::now() - run.start;
    siginfo_t info{};
    waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT);
    const bool has_ended = info.si_pid != 0;
    run.timed_out = run.timed_out || (!has_ended && run.timeout && age > *run.timeout);
    for (const pid_t child : has_ended ? own_children() : std::vector<pid_t>{}) {
      if (!runs_.contains(child)) reap_orphan(child);  // Now, while a SIGKILL cannot be ours.
    }
    if (has_ended || run.timed_out)
      kill(-pid, SIGKILL);  // Before it is reaped, while the number is still its own.
    if (!has_ended) continue;

    Ending ending{run.job, run.folder, 0, run.timed_out, age};
    waitpid(pid, &ending.wait_status, 0);
    runs_.erase(pid_t{pid});
    kill_orphans(ending.folder / "");
    return ending;
  }
  return std::nullopt;
}

Ending Children::wait() {
  for (timespec pause{};; pause.tv_nsec = 50'000'000) {
    const int number = sigtimedwait(&awaited_, nullptr, &pause);
    if (number > 0 && number != SIGCHLD) throw Interrupted{number};
    if (auto ending = reap()) return *ending;
  }
}

}  // namespace vramguard::cli
