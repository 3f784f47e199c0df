// A library that only a sweep preloads. Whatever a process dies of, its parent learns the real
// status, so this interposes the calls that return it, and leaves the runner a note. Any of them may come
// from a signal handler, or from the child of a `vfork`, so none of them allocates or locks. It also notes
// how much a run has printed by its first allocation.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "cli/runner/death_note.hpp"
#include "common/first_allocation.hpp"

// Null in a program without Python.
// NOLINTBEGIN(readability-identifier-naming): Python's names
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] int Py_IsInitialized();
[[gnu::weak]] int Py_AddPendingCall(int (*)(void*), void*);
[[gnu::weak]] void* PySys_GetObject(const char*);
[[gnu::weak]] void* PyObject_CallMethod(void*, const char*, const char*, ...);
[[gnu::weak]] void Py_DecRef(void*);
[[gnu::weak]] void PyErr_Clear();
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

namespace {

using vramguard::cli::DeathNote;

using Path = std::array<char, PATH_MAX>;

Path notes_path{};
Path output_path{};
Path early_output_path{};
size_t early_output = 0;

/// The functions that this library interposes.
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
  const char* folder = std::getenv(vramguard::cli::kRunVariable);
  if (folder == nullptr) return;
  std::snprintf(notes_path.data(), PATH_MAX, "%s%s", folder, vramguard::cli::kDeathNotesFile);
  std::snprintf(output_path.data(), PATH_MAX, "%sstdout", folder);
  std::snprintf(early_output_path.data(), PATH_MAX, "%s%s", folder, vramguard::cli::kEarlyOutputFile);
}

template <class Note>
void append_note(const Path& path, const Note& note) {
  const int programs_errno = errno;
  if (const int file = open(path.data(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600); file >= 0) {
    [[maybe_unused]] const auto written = write(file, &note, sizeof note);
    close(file);
  }
  errno = programs_errno;
}

void leave_note(const DeathNote& note) { append_note(notes_path, note); }

size_t output_size() {
  struct stat status{};
  return stat(output_path.data(), &status) == 0 ? static_cast<size_t>(status.st_size) : 0;
}

/// Python calls this before its next statement. Only a flush shows how much its own buffer held.
int note_early_output_of_python(void* /*unused*/) {
  const size_t before = output_size();
  if (void* stream = PySys_GetObject("stdout")) Py_DecRef(PyObject_CallMethod(stream, "flush", nullptr));
  PyErr_Clear();
  append_note(early_output_path, early_output + output_size() - before);
  return 0;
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

void vramguard_sweep_first_allocation() noexcept {
  if (ftrylockfile(stdout) == 0) {
    fflush(stdout);
    funlockfile(stdout);
  }
  early_output = output_size();
  // Python makes pending calls on its main thread, which may be asleep until another's work is over.
  const bool is_in_python =
      Py_IsInitialized != nullptr && Py_IsInitialized() != 0 && syscall(SYS_gettid) == getpid();
  if (!is_in_python || Py_AddPendingCall(note_early_output_of_python, nullptr) != 0)
    append_note(early_output_path, early_output);
}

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
