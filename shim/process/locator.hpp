#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "cuda/driver.hpp"

namespace vramguard {

/// Finds the context and the device that a stream's memory comes from. A null stream stands for the current
/// context.
///
/// It owns the list of green contexts, and caches each thread's latest answer until a context ends. Safe to
/// use from any thread.
class Locator {
 public:
  explicit Locator(const Driver& driver) : driver_(driver) {}

  CUcontext context_of(CUstream stream) const;
  CUdevice device_of(CUstream stream) {
    return device_count_.load(std::memory_order_relaxed) == 1 ? 0 : look_up_device(stream);
  }

  /// The stream's context if it is on `device`, or else the device's primary one. Null if it has none.
  CUcontext context_on(CUdevice device, CUstream stream = nullptr);

  /// The context that memory allocated in `context` belongs to, and ends with. A green context is only a view
  /// of its device's primary one, and any other owns its memory itself.
  CUcontext owner_of(CUcontext context) { return has_green_.load() ? owner_among_green(context) : context; }

  void add_green_context(CUcontext context, CUdevice device);
  void remove_green_context(CUcontext context);
  std::optional<CUdevice> device_of_green_context(CUcontext context);

  /// Drops the cached answers, since a later context may get the same handle.
  void context_ended() { ++epoch_; }

 private:
  CUdevice look_up_device(CUstream stream);
  CUcontext owner_among_green(CUcontext context);

  const Driver& driver_;
  std::atomic<int> device_count_{0};
  std::atomic<uint32_t> epoch_{0};
  std::atomic<bool> has_green_{false};
  std::mutex mutex_;
  std::map<CUcontext, CUdevice> green_;
};

}  // namespace vramguard
