#pragma once

#include <cuda.h>

#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "common/function_ref.hpp"

namespace vramguard {

/// The stream captures under way anywhere in the process.
class Captures {
 public:
  bool any() const { return active_.load() > 0; }

  CUresult begin(CUstream stream, FunctionRef<CUresult()> forward);
  void end(CUstream stream);

  /// Runs `brief` unless a capture is under way, and holds back any that would begin meanwhile. Touching the
  /// legacy stream invalidates other threads' captures whatever our own capture mode, and is safe only here.
  bool while_none(FunctionRef<void()> brief);

 private:
  struct Origin {
    explicit Origin(CUstream stream);
    bool operator==(const Origin&) const = default;

    CUstream stream;
    std::thread::id thread;  // Tells the per-thread default streams apart.
  };

  std::atomic<int> active_{0};
  std::atomic<int> holding_back_{0};
  std::mutex mutex_;
  std::vector<Origin> origins_;
};

}  // namespace vramguard
