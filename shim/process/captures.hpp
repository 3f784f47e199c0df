#pragma once

#include <cuda.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "common/function_ref.hpp"
#include "common/poll.hpp"

namespace vramguard {

/// Keeps the list of the stream captures that are under way anywhere in the process.
///
/// A capture is listed before the driver begins it and until it has ended, so `any` never misses one. Safe to
/// use from any thread.
class Captures {
 public:
  bool any() const { return active_.load() > 0; }

  CUresult begin(CUstream stream, FunctionRef<CUresult()> forward) {
    {
      const std::scoped_lock lock(mutex_);
      origins_.emplace_back(stream);
      ++active_;
    }
    if (blockers_.load() > 0) poll_until(std::chrono::seconds(1), [&] { return blockers_.load() == 0; });
    const CUresult status = forward();
    if (status != CUDA_SUCCESS) end(stream);
    return status;
  }

  void end(CUstream stream) {
    if (!any()) return;
    const std::scoped_lock lock(mutex_);
    const auto origin = std::ranges::find(origins_, Origin(stream));
    if (origin == origins_.end()) return;
    origins_.erase(origin);
    --active_;
  }

  /// Runs `action`, which must be short, unless a capture is under way, and returns whether it did. Captures
  /// that would begin meanwhile wait. Touching the legacy stream invalidates other threads' captures whatever
  /// our own capture mode, and is safe only here.
  bool while_none(FunctionRef<void()> action) {
    struct Unblock {
      std::atomic<int>& count;
      ~Unblock() { --count; }
    };
    ++blockers_;
    const Unblock unblock{blockers_};
    if (any()) return false;
    action();
    return true;
  }

 private:
  struct Origin {
    explicit Origin(CUstream stream)
        : stream(stream),
          thread(stream == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id()) {}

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
