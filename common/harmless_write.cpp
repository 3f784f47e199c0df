#include "common/harmless_write.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>

#include "common/hash.hpp"
#include "common/immovable.hpp"

namespace vramguard {
namespace {

/// Blocks the signals that a write can raise on this thread, and discards those that it did raise.
class WithoutWriteSignals : Immovable {
 public:
  WithoutWriteSignals() {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int number : {SIGPIPE, SIGXFSZ, SIGTTOU}) sigaddset(&blocked, number);
    pthread_sigmask(SIG_BLOCK, &blocked, &mask_before_);
    sigpending(&pending_before_);
  }
  ~WithoutWriteSignals() { pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr); }

  /// One that was pending before is the program's own, and stays.
  void discard(int number) const {
    if (sigismember(&pending_before_, number) == 1) return;
    sigset_t raised;
    sigemptyset(&raised);
    sigaddset(&raised, number);
    const timespec no_wait{};
    sigtimedwait(&raised, nullptr, &no_wait);
  }

 private:
  sigset_t mask_before_{};
  sigset_t pending_before_{};
};

/// A reader that has stalled is waited for once, and not again for each message.
bool wait_for_room(int descriptor) {
  constexpr int kSteps = 20;  // Short ones, since a signal cuts a wait short and the next starts afresh.
  constexpr int kStepMilliseconds = 100;
  static constinit std::atomic<int> stalled{-1};
  pollfd room{.fd = descriptor, .events = POLLOUT, .revents = 0};
  bool has_room = poll(&room, 1, 0) > 0;
  for (int step = 0; !has_room && step < kSteps && stalled.load() != descriptor; ++step)
    has_room = poll(&room, 1, kStepMilliseconds) > 0;
  if (!has_room || stalled.load() == descriptor) stalled.store(has_room ? -1 : descriptor);
  return has_room;
}

using FileId = uint64_t;

/// Zero if the descriptor is closed.
FileId file_behind(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? mix(mix(1, status.st_dev), status.st_ino) : 0;
}

constinit std::atomic<FileId> redirected_standard_error{0};
// A child of `vfork` redirects its own descriptors in its parent's memory.
constinit pid_t owner_of_memory = 0;
constinit FileId first_standard_error = 0;
constinit std::atomic<bool> knows_first_standard_error{false};

// The one thing that is done at load: later, nothing tells an inherited file from one that the program
// opened.
[[gnu::constructor]] void note_standard_error() {
  const int programs_errno = errno;
  first_standard_error = file_behind(STDERR_FILENO);
  knows_first_standard_error.store(true);
  owner_of_memory = getpid();
  pthread_atfork(nullptr, nullptr, [] { owner_of_memory = getpid(); });
  errno = programs_errno;
}

/// For a redirect that the shim did not see. It may have left the file open under another number too, which a
/// file that merely got number 2 is not.
bool is_redirected_on_purpose(FileId file) {
  constexpr int kDescriptorsSearched = 1024;
  struct stat status{};
  if (fstat(STDERR_FILENO, &status) != 0 || (fcntl(STDERR_FILENO, F_GETFD) & FD_CLOEXEC) != 0) return false;
  if (S_ISFIFO(status.st_mode) || isatty(STDERR_FILENO) != 0) return true;
  for (int other = 0; other < kDescriptorsSearched; ++other) {
    if (other != STDERR_FILENO && file_behind(other) == file) return true;
  }
  return false;
}

}  // namespace

int write_harmlessly(int descriptor, std::string_view bytes) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return errno;
  // A file takes a message whole, so that those of several processes do not mix. A pipe that has room is sure
  // to take only this much without blocking.
  const size_t most = S_ISREG(status.st_mode) ? bytes.size() : PIPE_BUF;
  const WithoutWriteSignals signals;
  while (!bytes.empty()) {
    if (!wait_for_room(descriptor)) return EAGAIN;
    const std::string_view piece = bytes.substr(0, most);
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, piece.data(), piece.size()));
    if (written <= 0) {
      const int cause = written < 0 ? errno : ENOSPC;
      if (cause == EPIPE || cause == EFBIG) signals.discard(cause == EPIPE ? SIGPIPE : SIGXFSZ);
      return cause;
    }
    bytes.remove_prefix(static_cast<size_t>(written));
  }
  return 0;
}

bool has_standard_error() {
  if (!knows_first_standard_error.load()) return true;  // The program has not begun yet.
  const FileId file = file_behind(STDERR_FILENO);
  return file == first_standard_error || file == redirected_standard_error.load() ||
         is_redirected_on_purpose(file);
}

void note_redirected_standard_error() {
  if (getpid() == owner_of_memory) redirected_standard_error.store(file_behind(STDERR_FILENO));
}

}  // namespace vramguard
