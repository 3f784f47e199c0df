#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "cuda/event.hpp"
#include "shim/process/captures.hpp"
#include "shim/spill/gate.hpp"

namespace vramguard::spill {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

enum class Urgency : uint8_t {
  for_speed,    ///< The program can go on without the move.
  last_resort,  ///< It would get an out-of-memory.
};

/// A range is unmapped for a moment while it moves. This finds the moments at which no work is running or
/// queued in any context, on any device. Spill's lock guards it, but for the gate and the list of contexts.
class Stalls {
 public:
  /// `before_stall` is the last chance to forbid one.
  Stalls(const Driver& driver, Captures& captures, std::function<void()> before_stall)
      : driver_(driver), captures_(captures), before_stall_(std::move(before_stall)) {}

  /// False during a capture, for a while after giving up, and once they are forbidden.
  bool are_possible();

  /// Ends stalls for good, and returns once none is under way. It needs no lock. True the first time.
  bool forbid();

  /// Runs `moves` once the devices have drained, unless that takes too long.
  bool run(FunctionRef<void()> moves, Urgency urgency = Urgency::for_speed);

  /// `drains()` reaches the returned number once all the work that is queued now is known to have ended.
  uint64_t request_drain();
  uint64_t drains() const { return drains_; }

  /// Whether `poll_drain` has anything to do. It needs no lock.
  bool is_drain_requested() const { return is_drain_requested_.load(std::memory_order_relaxed); }

  /// Advances `drains()` without a stall, and without waiting for the device.
  void poll_drain();

  /// In a row.
  int given_up() const { return given_up_; }

  // For those that are not primary. The caller holds a pass.
  void add_context(CUcontext context);
  void remove_context(CUcontext context);

  /// Destroys our events in it.
  void leave(CUcontext context);

  std::vector<CUcontext> contexts();

  Gate gate;
  Seconds lost{};

 private:
  struct Fence {
    explicit Fence(const Driver& driver, CUcontext context) : context(context), event(driver) {}

    CUcontext context;
    Event event;
  };

  using Fences = std::list<Fence>;

  bool record(Fences& fences);
  static bool have_passed(Fences& fences);
  void back_off();

  const Driver& driver_;
  Captures& captures_;
  const std::function<void()> before_stall_;
  Fences fences_;  // Left over only from a stall that was given up.
  std::atomic<bool> are_forbidden_{false};

  uint64_t drains_ = 0;
  uint64_t requested_drains_ = 0;
  std::atomic<bool> is_drain_requested_{false};
  Fences polled_fences_;
  uint64_t polled_drains_ = 0;  // The requests that those fences follow.

  int given_up_ = 0;
  Clock::time_point resting_until_;

  std::mutex contexts_mutex_;
  std::vector<CUcontext> created_;
};

}  // namespace vramguard::spill
