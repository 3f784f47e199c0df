#include "cli/runner/deaths.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "cli/launch.hpp"
#include "cli/runner/death_note.hpp"

namespace vramguard::cli {
namespace {

/// Zero if the note tells of no crash. SIGPIPE is how a pipeline ends. A handler often exits with 128 plus
/// its signal, as a shell would.
int fatal_signal(const DeathNote& note) {
  static constexpr std::array kFaults{SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGSYS};
  if (note.type != DeathNote::Type::reaped) return note.value;
  if (WIFSIGNALED(note.value)) return WTERMSIG(note.value) != SIGPIPE ? WTERMSIG(note.value) : 0;
  const int number = WEXITSTATUS(note.value) - 128;
  return std::ranges::count(kFaults, number) > 0 ? number : 0;
}

}  // namespace

Result<void> preload_death_watch() {
  return preload_library("cli/libvramguard-deaths.so", "libvramguard-deaths.so");
}

void note_reaped(const std::filesystem::path& run_folder, pid_t pid, int wait_status) {
  // An orphan may have asked the kernel for one of these at its parent's end.
  if (WIFSIGNALED(wait_status) && (WTERMSIG(wait_status) == SIGTERM || WTERMSIG(wait_status) == SIGHUP))
    return;
  const DeathNote note{DeathNote::Type::reaped, pid, wait_status};
  std::ofstream(run_folder / kDeathNotesFile, std::ios::app)
      .write(reinterpret_cast<const char*>(&note), sizeof note);
}

std::vector<Death> read_deaths(const std::filesystem::path& run_folder) {
  std::vector<Death> deaths;
  std::vector<DeathNote> sent;
  std::ifstream file(run_folder / kDeathNotesFile);
  for (DeathNote note{}; file.read(reinterpret_cast<char*>(&note), sizeof note);) {
    if (note.type == DeathNote::Type::signalled) {
      sent.push_back(note);
      continue;
    }
    const Death death{note.pid, fatal_signal(note)};
    const bool was_sent = std::ranges::any_of(sent, [&](const DeathNote& one) {
      return one.value == death.signal && (one.pid < 1 || one.pid == death.pid);
    });
    const bool is_known = death.pid != 0 && std::ranges::count(deaths, death.pid, &Death::pid) > 0;
    if (death.signal != 0 && !was_sent && !is_known) deaths.push_back(death);
  }
  return deaths;
}

}  // namespace vramguard::cli
