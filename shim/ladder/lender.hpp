#pragma once

#include <list>

#include "shim/accounts/services.hpp"
#include "vmm/engine/host_block.hpp"

namespace vramguard {

/// Lends mapped host memory to a Warp native in place of device memory, and owns it. Warp frees scratch while
/// kernels that use it are still queued. So a loan that comes back stays mapped until the work on its
/// allocating and its freeing stream has ended. Safe from any thread.
class Lender : private Services {
 public:
  explicit Lender(const Services& services) : Services(services) {}

  /// The request's context must be current.
  Result<CUdeviceptr> lend(const Request& request, CUdevice device, HostUse use);

  /// A null stream is a plain free, which waits for the device as the driver's own does, but never during a
  /// capture.
  void take_back(CUdeviceptr address, CUstream stream);

  /// Releases the loans that the device is done with.
  void collect() {
    if (returning_.load(std::memory_order_relaxed) > 0) collect_returned();
  }

  void before_stream_ends(CUstream stream);

  /// The fences are still paused for its end.
  void context_has_ended(CUcontext context);

  uint64_t bytes_on_loan() const { return host_budget.bytes_on_loan(); }

 private:
  /// The memory of one large loan, or of many small ones.
  struct Block {
    Block(const Driver& driver, HostBudget::Share share)
        : memory(driver, std::move(share)), context(driver.current_context()) {}

    vmm::HostBlock memory;
    std::atomic<CUcontext> context;  // Null once it is gone.
    size_t used = 0;
  };

  struct Loan {
    std::shared_ptr<Block> block;
    CUstream stream;  // That allocated it. Null once that has been fenced.
    std::vector<FenceRef> fences;
  };

  Result<std::shared_ptr<Block>> new_block(size_t bytes, CUdevice device, HostUse use);
  void collect_returned();

  std::atomic<size_t> returning_{0};

  std::mutex mutex_;  // Guards the rest. No driver call is made under it.
  std::map<CUdeviceptr, Loan> lent_;
  std::list<Loan> returned_;
  std::weak_ptr<Block> shared_block_;  // Small loans are cut from it.
};

}  // namespace vramguard
