#pragma once

#include <atomic>
#include <cstdint>

namespace vramguard::spill {

/// What the moves of one device have cost. Any thread may read it.
struct Bill {
  std::atomic<double> seconds_copying{0};  ///< With a copy under way in either direction.
  std::atomic<double> seconds_idle{0};     ///< With work waiting for an overlapped move, and none running.
  std::atomic<uint64_t> bytes_a_step{0};   ///< In the latest period of the program's work that moved any.
  std::atomic<double> seconds_copying_a_step{0};

  /// For each piece of work, with the period that is known now, and all the bytes that have been moved. It
  /// needs the space's lock.
  void count_work(uint64_t period, uint64_t bytes_moved) {
    if (period > 0 && ++work_ < period) return;
    if (period > 0 && bytes_moved > moved_before_) {
      bytes_a_step = bytes_moved - moved_before_;
      seconds_copying_a_step = seconds_copying - copying_before_;
    }
    copying_before_ = seconds_copying;
    work_ = 0;
    moved_before_ = bytes_moved;
  }

 private:
  uint64_t work_ = 0;
  uint64_t moved_before_ = 0;
  double copying_before_ = 0;
};

}  // namespace vramguard::spill
