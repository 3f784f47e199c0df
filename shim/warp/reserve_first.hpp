#pragma once

#include "shim/core/core.hpp"
#include "shim/warp/wrapper.hpp"

namespace vramguard::warp {

/// The guard's first layer, for one call: reserves the buffers that the native will ask for, so that it can
/// be refused with nothing touched.
///
/// The buffers are kept in the native's `Reservation`, and `finish` must be called to release the rest. Only
/// sizes that were audited for this version of Warp may refuse a call.
class ReserveFirst {
 public:
  ReserveFirst(Core& core, Wrapper& wrapper, NativeScope& native)
      : core_(core), wrapper_(wrapper), native_(native) {}

  /// Works out the needs. `object.context` is where the call runs.
  void plan(const CallFrame& frame, const Object& object);

  /// Returns false, with the native's shortfall set, if the call is refused.
  bool reserve();

  /// Memory for a rehearsal, or zero if none is needed. The caller frees it.
  CUdeviceptr miniature() const { return miniature_; }

  /// Releases the buffers that the native did not take.
  void finish(bool succeeded);

  const Needs& needs() const { return needs_; }

 private:
  size_t guess_spare(const CallFrame& frame) const;
  bool reserve_audited();
  void reserve_guessed();
  void reserve_spare(std::optional<Shortfall>& refusal);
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
