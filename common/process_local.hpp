// State for a library that lives in someone else's process. It is made on first use, so no constructor runs
// at load; it is never destroyed, so hooks still work during exit; and making it takes no lock that a fork
// could leave held.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <memory>

namespace vramguard {

/// Incremented in the child of each fork that happens after `count_forks` was first called.
inline constinit std::atomic<uint32_t> fork_generation{0};

inline void count_forks() {
  // Threads that race here each register a handler, which is harmless: only a change of generation matters.
  static constinit std::atomic<bool> counting{false};
  if (counting.load()) return;
  pthread_atfork(nullptr, nullptr, [] { ++fork_generation; });
  counting.store(true);
}

/// One `T` for the process and the children it forks. `T` must not change once it is made.
template <class T>
class Once {
 public:
  /// Null until a value has been offered.
  T* peek() const { return value_.load(std::memory_order_acquire); }

  /// Keeps the first value offered, and returns whether that was this one.
  bool offer(std::unique_ptr<T> value) {
    T* expected = nullptr;
    if (!value_.compare_exchange_strong(expected, value.get())) return false;
    [[maybe_unused]] const T* kept = value.release();
    return true;
  }

 private:
  std::atomic<T*> value_{nullptr};
};

/// One `T` for each process. A forked child starts with a new one and never touches its parent's, whose locks
/// may be held by threads that the child does not have.
template <class T>
class ProcessLocal {
 public:
  [[gnu::always_inline]] T& operator*() {
    T* own = peek();
    return own != nullptr ? *own : replace();
  }
  T* operator->() { return &**this; }

  /// Null if this process has not made its own yet.
  T* peek() {
    Box* box = box_.load(std::memory_order_acquire);
    return box != nullptr && box->generation == fork_generation.load(std::memory_order_relaxed) ? &box->value
                                                                                                : nullptr;
  }

 private:
  struct Box {
    uint32_t generation = fork_generation.load();
    Box* parents = nullptr;  // Kept reachable, or leak checkers in the child would report it.
    T value;
  };

  [[gnu::noinline]] T& replace() {
    Box* seen = box_.load();
    if (seen != nullptr && seen->generation == fork_generation.load()) return seen->value;
    count_forks();
    auto fresh = std::make_unique<Box>();
    fresh->parents = seen;
    return box_.compare_exchange_strong(seen, fresh.get()) ? fresh.release()->value : seen->value;
  }

  std::atomic<Box*> box_{nullptr};
};

}  // namespace vramguard
