#pragma once

#include "shim/core/core.hpp"
#include "shim/warp/wrapper.hpp"

namespace vramguard::warp {

/// The guard's first layer, for one call: holds the buffers that the native will ask for, so that it can be
/// refused with nothing touched. Only sizes that were audited for this version of Warp may refuse it.
class ReserveFirst {
 public:
  ReserveFirst(Core& core, Wrapper& wrapper, NativeScope& native)
      : core_(core), wrapper_(wrapper), native_(native) {}

  /// Works out the needs. `object.context` is where the call runs.
  void plan(const CallFrame& frame, const Object& object);

  /// Returns false, with the native's shortfall set, if the call is refused.
  bool hold();

  /// Memory for a rehearsal, if one is called for. The caller frees it.
  CUdeviceptr miniature() const { return miniature_; }

  /// Lets go of what the native did not take.
  void finish(bool succeeded);

  const Needs& needs() const { return needs_; }

 private:
  size_t guess_spare(const CallFrame& frame) const;
  bool hold_audited();
  void hold_guessed();
  void hold_spare(std::optional<Shortfall>& refusal);
  Reservation::Buffer take(size_t bytes, std::optional<Shortfall>& refusal);
  uint64_t kernels() const;
  bool kernels_may_find_no_room() const;

  Core& core_;
  Wrapper& wrapper_;
  NativeScope& native_;
  Needs needs_;
  CUcontext context_ = nullptr;
  CUdeviceptr miniature_ = 0;
  bool was_captured_ = false;  // Its kernels were then recorded, and have yet to be given their stacks.
};

}  // namespace vramguard::warp
