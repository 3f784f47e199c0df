#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "vmm/engine/host_block.hpp"
#include "vmm/engine/residency.hpp"
#include "vmm/engine/status.hpp"

namespace vramguard::vmm {

/// The host tier: pinned memory in slots of one size. Pinning is ten times slower than the link, so it is
/// done in blocks, which the arena owns and keeps for reuse. Safe from any thread, in a context of the
/// device.
class HostArena {
 public:
  struct Shape {
    CUdevice device;
    size_t slot_bytes;
    size_t most_slots;
    bool is_mappable;  ///< Each slot can also be mapped at an extent's address. That takes a block for each.
  };

  HostArena(const Driver& driver, HostBudget& budget, const Shape& shape)
      : driver_(driver), budget_(budget), shape_(shape) {}

  /// The lowest free slot, so that successive ones are neighbours. It makes no driver call, and does not
  /// grow.
  std::optional<HostSlot> take();
  void give_back(const HostSlot& slot);

  /// Adds one block, for about `slots` more. `CUDA_ERROR_OUT_OF_MEMORY` says that the bound or the host
  /// allows none.
  Status grow(size_t slots, HostUse use);

  /// Releases the blocks that are wholly free.
  void trim();

  size_t slots() const;
  size_t free_slots() const;
  uint64_t blocks_released() const { return blocks_released_; }

 private:
  Status make_block(size_t slots, HostUse use, std::unique_ptr<HostBlock>& block) const;

  const Driver& driver_;
  HostBudget& budget_;
  const Shape shape_;
  mutable std::mutex mutex_;
  std::map<CUdeviceptr, std::unique_ptr<HostBlock>> blocks_;
  std::set<CUdeviceptr> free_;
  size_t slots_ = 0;  // With those of blocks that are being made.
  std::atomic<uint64_t> blocks_released_{0};
};

}  // namespace vramguard::vmm
