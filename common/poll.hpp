#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace vramguard {

/// Polls `done` with growing pauses, and returns whether it came true in time. This is the only way a hook
/// waits: a real synchronise can hang on a host callback that needs the caller's locks.
template <class Condition>
bool poll_until(std::chrono::milliseconds timeout, Condition done,
                std::chrono::microseconds longest_pause = std::chrono::microseconds(500)) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (auto pause = 5us; !done(); pause = std::min(pause * 2, longest_pause)) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace vramguard
