#pragma once

#include <cuda.h>

#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "common/function_ref.hpp"

namespace vramguard {

/// Keeps the list of the stream captures that are under way anywhere in the process.
///
/// A capture is listed before the driver begins it and until it has ended, so `any` never misses one. Safe to
/// use from any thread.
class Captures {
 public:
  bool any() const { return active_.load() > 0; }

  CUresult begin(CUstream stream, FunctionRef<CUresult()> forward);
  void end(CUstream stream);

  /// Runs `action`, which must be short, unless a capture is under way, and returns whether it did. Captures
  /// that would begin meanwhile wait. Touching the legacy stream invalidates other threads' captures whatever
  /// our own capture mode, and is safe only here.
  bool while_none(FunctionRef<void()> action);

 private:
  struct Origin {
    explicit Origin(CUstream stream);
    bool operator==(const Origin&) const = default;

    CUstream stream;
    std::thread::id thread;  // Tells the per-thread default streams apart.
  };

  std::atomic<int> active_{0};
  std::atomic<int> blockers_{0};
  std::mutex mutex_;
  std::vector<Origin> origins_;
};

}  // namespace vramguard
