// Changes to the calling thread's driver state that last for one block.
#pragma once

#include "cuda/driver.hpp"

namespace vramguard {

/// Keeps our own driver calls from invalidating a capture that is under way, on this thread or another.
class RelaxedCapture : Immovable {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) { exchange(); }
  ~RelaxedCapture() { exchange(); }

 private:
  void exchange() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }

  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Makes a context current until the end of the block. With null, the current one stays.
class InContext : Immovable {
 public:
  InContext(const Driver& driver, CUcontext context)
      : driver_(driver),
        pushed_(context != nullptr && context != driver.current_context() &&
                driver.cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  ~InContext() {
    CUcontext popped = nullptr;
    if (pushed_) driver_.cuCtxPopCurrent(&popped);
  }

 private:
  const Driver& driver_;
  bool pushed_;
};

/// Retains a device's primary context, which starts it if need be, and makes it current until the end of the
/// block.
class InPrimaryContext : Immovable {
 public:
  InPrimaryContext(const Driver& driver, CUdevice device)
      : driver_(driver), device_(device), status_(driver.cuDevicePrimaryCtxRetain(&context_, device)) {
    if (status_ == CUDA_SUCCESS) driver.cuCtxPushCurrent(context_);
  }
  ~InPrimaryContext() {
    if (status_ != CUDA_SUCCESS) return;
    driver_.cuCtxPopCurrent(&context_);
    driver_.cuDevicePrimaryCtxRelease(device_);
  }

  CUresult status() const { return status_; }

 private:
  const Driver& driver_;
  CUdevice device_;
  CUcontext context_ = nullptr;
  CUresult status_;
};

}  // namespace vramguard
