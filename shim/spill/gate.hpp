#pragma once

#include <atomic>

#include "common/immovable.hpp"

namespace vramguard::spill {

/// Every call that gives the device work, or that maps or unmaps an extent, passes through here. So a stall
/// that has closed the gate, and has seen everyone leave, has the extents to itself.
class Gate {
 public:
  /// Waits for any other closure to end.
  class Closure : Immovable {
   public:
    explicit Closure(Gate& gate) : gate_(gate) {
      while (gate_.is_closed_.exchange(1) != 0) gate_.is_closed_.wait(1);
    }
    ~Closure() {
      gate_.is_closed_.store(0);
      gate_.is_closed_.notify_all();
    }

    bool nobody_is_inside() const { return gate_.inside_.load() == 0; }

   private:
    friend Gate;
    Gate& gate_;
  };

  /// Its holder must not ask for a second one, nor start a stall.
  class Pass : Immovable {
   public:
    /// Waits while the gate is closed.
    explicit Pass(Gate& gate) : gate_(gate) {
      for (++gate_.inside_; gate_.is_closed_.load() != 0; ++gate_.inside_) {
        --gate_.inside_;
        gate_.is_closed_.wait(1);
      }
    }

    /// For the thread that has closed it, which is then inside before any other stall can begin.
    explicit Pass(const Closure& own) : gate_(own.gate_) { ++gate_.inside_; }
    ~Pass() { --gate_.inside_; }

   private:
    Gate& gate_;
  };

 private:
  std::atomic<int> inside_{0};
  std::atomic<int> is_closed_{0};
};

}  // namespace vramguard::spill
