#pragma once

#include "shim/accounts/report.hpp"
#include "shim/limits/reclaimer.hpp"

namespace vramguard {

/// Turns a request that could not be met into the process's out-of-memory report, and notes in the record
/// whether the context survived.
///
/// It owns the context in which a failure was last injected. Inside a call into Warp it makes no report, and
/// leaves the shortfall to the guard, which must first undo what the call did. Safe to use from any thread.
class FailureReporter : private Services {
 public:
  /// `spill` is null while spill is off.
  FailureReporter(const Services& services, Reclaimer& reclaimer, const spill::Spill* spill)
      : Services(services), reclaimer_(reclaimer), spill_(spill) {}

  /// Reports that a request of the calling thread has failed. A native that is running runs dry from here on.
  [[gnu::cold]] void fail(Shortfall shortfall);

  /// The same for a driver call in the current context. `graph_bytes` is the footprint, if the call maps a
  /// graph.
  [[gnu::cold]] void fail_call(const DriverCall& call, uint64_t graph_bytes = 0, bool at_floor = false,
                               bool injected = false);

  /// Measures the device, and makes this the process's latest report. Returns what it measured.
  DeviceState keep_report(const Shortfall& shortfall);

  /// Counts a failure that `VRAMGUARD_FAIL_AT` is about to inject, and remembers its context.
  [[gnu::cold]] void note_injection(CUdevice device, CUstream stream);

  /// Notes `status` in the record if it means that the context can do no more work.
  void note_if_context_lost(CUresult status) const;

  /// Waits briefly for the context of the latest injected failure, to learn whether it survived. A program
  /// may exit without ever waiting for the kernel that used its null buffer.
  void check_injected_context();

  /// Calls `end`, and returns its answer: whether the context is gone. It is checked first if need be.
  bool while_context_may_end(CUcontext context, FunctionRef<bool()> end);

 private:
  Reclaimer& reclaimer_;
  const spill::Spill* const spill_;
  std::atomic<bool> has_warned_of_floor_{false};
  std::atomic<CUcontext> injected_context_{nullptr};
};

}  // namespace vramguard
