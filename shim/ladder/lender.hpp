// Mapped host memory, lent to a Warp native in place of device memory.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "cuda/event.hpp"
#include "cuda/mapped_host.hpp"
#include "shim/accounts/request.hpp"
#include "shim/ladder/loan_budget.hpp"
#include "shim/process/captures.hpp"

namespace vramguard {

/// Warp frees scratch while kernels that use it are still queued. So a loan that comes back stays mapped
/// until events on its allocating and its freeing stream have passed.
class Lender {
 public:
  Lender(const Driver& driver, const Config& config, Captures& captures)
      : driver_(driver), captures_(captures), budget_(config) {}

  /// The request's context must be current.
  Result<CUdeviceptr> lend(const Request& request, CUdevice device, DefaultCap cap);

  /// A null stream is a plain free, which waits for the device as the driver's own does, but never during a
  /// capture.
  void take_back(CUdeviceptr address, CUstream stream);

  /// Releases the loans that the device is done with.
  void collect() {
    if (returning_.load(std::memory_order_relaxed) > 0) collect_returned();
  }

  void before_stream_ends(CUstream stream);

  /// Keeps away from the context's streams and events during `end`, which returns whether it is gone.
  bool while_context_may_end(CUcontext context, FunctionRef<bool()> end);

  uint64_t bytes_on_loan() const { return budget_.taken(); }

 private:
  struct Block;
  struct Loan {
    std::shared_ptr<Block> block;
    std::vector<CUstream> streams;  // Still to be fenced.
    std::vector<std::shared_ptr<Event>> fences;
    bool awaits_all_streams = false;  // Its plain free came during a capture, and could not wait.
  };

  Result<std::shared_ptr<Block>> new_block(size_t bytes, CUdevice device, DefaultCap cap);
  std::shared_ptr<Event> fence(CUstream stream);
  bool device_is_done_with(Loan& loan);
  void collect_returned();

  /// Visits every loan under the lock, at a moment when no other thread is working on one.
  void for_each_loan(FunctionRef<void(Loan&)> visit);

  const Driver& driver_;
  Captures& captures_;
  LoanBudget budget_;
  std::atomic<size_t> returning_{0};

  std::mutex mutex_;  // Guards the rest. No driver call is made under it.
  std::map<CUdeviceptr, Loan> lent_;
  std::list<Loan> returned_;
  std::weak_ptr<Block> shared_block_;  // Small loans are cut from it.
  int collectors_ = 0;
  int pauses_ = 0;
};

}  // namespace vramguard
