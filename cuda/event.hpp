#pragma once

#include "cuda/driver.hpp"

namespace vramguard {

/// Owns one event of the context that is current when it is first recorded.
class Event : Immovable {
 public:
  explicit Event(const Driver& driver, unsigned flags = CU_EVENT_DISABLE_TIMING)
      : driver_(driver), flags_(flags) {}
  ~Event() {
    if (event_ != nullptr) driver_.cuEventDestroy(event_);
  }

  CUresult record(CUstream stream) {
    const CUresult status = create();
    return status != CUDA_SUCCESS ? status : driver_.cuEventRecord(event_, stream);
  }

  /// Records the event after the work on all of the context's streams. This invalidates any capture.
  CUresult record_all(CUcontext context) {
    const CUresult status = create();
    return status != CUDA_SUCCESS ? status : driver_.cuCtxRecordEvent(context, event_);
  }

  /// The time between two timing events that have both passed. Negative if the driver cannot say.
  float seconds_since(const Event& start) const {
    float milliseconds = 0;
    return driver_.cuEventElapsedTime(&milliseconds, start.event_, event_) == CUDA_SUCCESS
               ? milliseconds / 1000
               : -1;
  }

  /// Makes later work on `stream` wait for the event.
  CUresult precede(CUstream stream) const { return driver_.cuStreamWaitEvent(stream, event_, 0); }

  /// Whether the work before the event is done, or its context has failed and will run nothing more.
  bool has_passed() const { return driver_.cuEventQuery(event_) != CUDA_ERROR_NOT_READY; }
  CUresult synchronize() const { return driver_.cuEventSynchronize(event_); }

  /// An event dies with its context, and must not be destroyed a second time.
  void context_was_destroyed() { event_ = nullptr; }

 private:
  CUresult create() { return event_ != nullptr ? CUDA_SUCCESS : driver_.cuEventCreate(&event_, flags_); }

  const Driver& driver_;
  unsigned flags_;
  CUevent event_ = nullptr;
};

}  // namespace vramguard
