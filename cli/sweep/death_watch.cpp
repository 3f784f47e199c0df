// A library that only a sweep preloads. Whatever a process dies of, its parent is told the truth, so this
// stands in front of the calls that tell it, and leaves the sweep a note. Any of them may come from a signal
// handler, or from the child of a `vfork`, so nothing here allocates or locks.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "cli/sweep/death_note.hpp"

namespace {

using vramguard::cli::DeathNote;

std::array<char, PATH_MAX> notes_path{};

/// The functions that ours stand in front of.
struct Next {
  pid_t (*wait4)(pid_t, int*, int, rusage*);
  decltype(&::waitid) waitid;
  decltype(&::system) system;
  decltype(&::pclose) pclose;
  decltype(&::kill) kill;
  void (*exit_immediately)(int);
};

template <class Function>
void look_up(Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(RTLD_NEXT, name));
}

/// Filled at load, unless an earlier library's constructor needs it first.
const Next& next() {
  static Next found{};
  if (found.exit_immediately != nullptr) return found;
  look_up(found.wait4, "wait4");
  look_up(found.waitid, "waitid");
  look_up(found.system, "system");
  look_up(found.pclose, "pclose");
  look_up(found.kill, "kill");
  look_up(found.exit_immediately, "_exit");
  return found;
}

[[gnu::constructor]] void start() {
  next();
  if (const char* folder = std::getenv(vramguard::cli::kRunVariable))
    std::snprintf(notes_path.data(), notes_path.size(), "%s%s", folder, vramguard::cli::kDeathNotesFile);
}

void leave_note(const DeathNote& note) {
  const int programs_errno = errno;
  if (const int file = open(notes_path.data(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600); file >= 0) {
    [[maybe_unused]] const auto written = write(file, &note, sizeof note);
    close(file);
  }
  errno = programs_errno;
}

/// For `system` and `pclose` too, whose status is -1 if they fail. Returns the status.
int note_status(pid_t pid, int status) {
  if (status > 0 && (WIFEXITED(status) || WIFSIGNALED(status)))
    leave_note({DeathNote::Type::reaped, pid, status});
  return status;
}

pid_t wait_and_note(pid_t which, int* status, int options, rusage* usage) {
  int own_status = 0;
  const pid_t pid = next().wait4(which, &own_status, options, usage);
  if (pid > 0) note_status(pid, own_status);
  if (pid > 0 && status != nullptr) *status = own_status;
  return pid;
}

/// A signal is blocked while its handler runs. A thread that blocks several of these is not in one.
[[gnu::destructor]] void note_exit_in_handler() {
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, nullptr, &blocked);
  int handled = 0;
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    if (sigismember(&blocked, number) != 1) continue;
    if (handled != 0) return;
    handled = number;
  }
  if (handled != 0) leave_note({DeathNote::Type::exited_in_handler, getpid(), handled});
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier): libc's
// names
#pragma GCC visibility push(default)
extern "C" {

pid_t wait4(pid_t which, int* status, int options, rusage* usage) noexcept {
  return wait_and_note(which, status, options, usage);
}

pid_t wait3(int* status, int options, rusage* usage) noexcept {
  return wait_and_note(-1, status, options, usage);
}
pid_t waitpid(pid_t which, int* status, int options) {
  return wait_and_note(which, status, options, nullptr);
}
pid_t wait(int* status) { return wait_and_note(-1, status, 0, nullptr); }

int waitid(idtype_t kind, id_t which, siginfo_t* info, int options) {
  siginfo_t own_info{};
  if (info == nullptr) info = &own_info;
  const int result = next().waitid(kind, which, info, options);
  if (result != 0 || info->si_pid == 0) return result;
  if (info->si_code == CLD_EXITED) note_status(info->si_pid, W_EXITCODE(info->si_status, 0));
  if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED) note_status(info->si_pid, info->si_status);
  return result;
}

int system(const char* command) {
  const int status = next().system(command);
  return command != nullptr ? note_status(0, status) : status;
}

int pclose(FILE* stream) { return note_status(0, next().pclose(stream)); }

int kill(pid_t pid, int number) noexcept {
  if (number != 0 && pid != getpid()) leave_note({DeathNote::Type::signalled, pid, number});
  return next().kill(pid, number);
}

int killpg(pid_t group, int number) noexcept {
  if (group >= 0) return kill(-group, number);
  errno = EINVAL;
  return -1;
}

void _exit(int status) {
  note_exit_in_handler();
  next().exit_immediately(status);
  __builtin_unreachable();
}

void _Exit(int status) noexcept { _exit(status); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)
