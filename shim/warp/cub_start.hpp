#pragma once

#include <array>
#include <atomic>

#include "cuda/driver.hpp"

namespace vramguard {
struct Core;
}

namespace vramguard::warp {

struct WarpLibrary;

/// Gets CUB, inside one Warp, past its first call on each device while there is room.
///
/// That call loads a kernel to learn what it was compiled for, and CUB keeps the answer for good, an error
/// too. After such an error every sort, scan and sparse native does nothing and reports nothing, however much
/// is free.
class CubStart {
 public:
  enum class State : uint8_t { pending, started, broken, no_room };
  enum class Need : bool { later, now };

  /// Warp's functions that can make that call with nothing to work on. Either will do.
  bool (*size_scan)(void* context, int count, size_t* bytes) = nullptr;
  void (*sum)(uint64_t input, uint64_t output, int count, int stride, int components) = nullptr;

  /// Makes CUB's first call in the context, unless that has been done. A null context is the current one.
  State ensure(Core& core, const WarpLibrary& warp, CUcontext context, Need need) {
    if (context != nullptr && context == started_in_.load(std::memory_order_relaxed)) return State::started;
    return start(core, warp, context, need);
  }

  /// What must be free on the device for that call.
  static size_t room_needed(const Driver& driver, CUdevice device);

  /// A native has failed to load a kernel that it was not launching. That may have been the first call.
  void note_failed_lookup(CUdevice device);

 private:
  State start(Core& core, const WarpLibrary& warp, CUcontext context, Need need);

  std::atomic<CUcontext> started_in_{nullptr};
  std::array<std::atomic<uint32_t>, kMostDevices> early_tries_{};
  std::array<std::atomic<State>, kMostDevices> states_{};
};

}  // namespace vramguard::warp
