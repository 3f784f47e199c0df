#pragma once

#include <csignal>
#include <system_error>
#include <thread>

namespace vramguard {

/// A thread that takes none of the program's signals. It is not joinable if the system has refused it.
template <class Run>
std::thread start_background_thread(Run run) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  std::thread thread;
  try {
    thread = std::thread(run);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the result says so
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace vramguard
