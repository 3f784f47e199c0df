#pragma once

#include "common/result.hpp"
#include "shim/spill/contents.hpp"
#include "shim/spill/graph_order.hpp"
#include "shim/spill/heap.hpp"
#include "shim/spill/stalls.hpp"
#include "vmm/placement/history.hpp"

namespace vramguard::spill {

/// What is known of the tensors inside a block.
enum class TensorsInside : uint8_t {
  unknown,   ///< All of it is live.
  expected,  ///< It is PyTorch's, and every tensor in it will be reported. It is live until the first is.
  known,     ///< Only its tensors are live.
};

/// A live movable allocation.
struct Block {
  CUdeviceptr address = 0;
  size_t bytes = 0;  ///< As asked for.
  size_t taken = 0;  ///< With its padding.
  CUdevice device = 0;
  uint64_t id = 0;
  CUcontext context = nullptr;  ///< A plain one ends with it.
  CUmemoryPool pool = nullptr;  ///< That a stream-ordered one was asked of.
  GraphEnd graph;               ///< That it was allocated in.
  uint64_t capture_id = 0;
  TensorsInside tensors = TensorsInside::unknown;
  bool has_own_extents = false;
  bool syncs_memops = false;
  bool is_pinned = false;  ///< It stays on the device until it is freed.
};

/// Why addresses that were freed cannot be given to just anyone yet.
struct ReuseFence {
  FenceRef work;                    ///< What was queued before the free, if any.
  GraphEnd graph;                   ///< A graph that uses them at each launch, if any.
  std::optional<Nodes> last_users;  ///< Freed in its capture, they serve again in nodes that follow these.

  bool has_passed() const { return (work == nullptr || work->has_passed()) && (graph == nullptr || *graph); }
};

/// Who has which of one device's movable addresses, and so which extents hold live data. It makes no driver
/// call, and knows nothing of where an extent is. Its owner's lock guards it.
class Blocks {
 public:
  /// Addresses that nobody else can get, and that hold no data yet.
  struct Reservation {
    Block block;
    std::vector<Heap<ReuseFence>::Gap> gaps;  ///< Their fences are now the new owner's to respect.
  };

  Blocks(CUdeviceptr base, size_t bytes) : base_(base), bytes_(bytes), heap_(bytes) {}

  /// Needs no lock.
  bool contain(CUdeviceptr address) const { return address - base_ < bytes_; }

  /// `block` has all but its address. Fences that have not passed are in the way, unless `may_pass` says not.
  Result<Reservation> reserve(Block block, FunctionRef<bool(const ReuseFence&)> may_pass);
  void cancel(const Reservation& reservation);
  void commit(const Block& block);

  /// Nothing unless a block begins at `address`.
  std::optional<Block> free(CUdeviceptr address, FenceRef work, std::optional<Nodes> last_users);

  /// A tensor in a block that expects them begins, or with a negative `change` ends. With `lingers` it stays
  /// live a little longer.
  void note_tensor(CUdeviceptr address, int64_t change, bool lingers);

  /// From now on all of the block around an address is live, whatever its allocator says.
  void stop_following_tensors(CUdeviceptr inside);

  /// Drops the fences that have passed.
  void settle();

  bool has_fence_of(const GraphEnd& graph) const {
    return heap_.has_fence([&](const ReuseFence& fence) { return fence.graph == graph; });
  }

  uint64_t offset_of(CUdeviceptr address) const { return address - base_; }
  Block* at(CUdeviceptr inside);
  std::vector<CUdeviceptr> of_context(CUcontext context) const;

  vmm::Reach extents_of(const Block& block) const { return extents_of(block.address, block.taken); }

  /// From `address` to the end of its buffer, or for `most_bytes`.
  std::optional<vmm::Reach> reach_from(CUdeviceptr address, size_t most_bytes = SIZE_MAX);

  /// The extents that were ever reserved.
  vmm::Reach all_extents() const { return {0, static_cast<uint32_t>(extents_.size()), 0}; }

  /// Whether it holds no data that will be read again. Queued work may still be using it.
  bool is_dead(size_t extent) const { return contents.live_bytes(extent) == 0; }

  bool has_block(size_t extent) const { return extents_[extent].taken_bytes > 0; }

  /// Whether it needs no memory at all, as of the last `settle`.
  bool is_unused(size_t extent) const { return heap_.is_clear(extent * kExtent, kExtent); }

  Clock::time_point freed_at(size_t extent) const { return extents_[extent].freed_at; }

  Contents contents;

 private:
  struct Use {
    uint64_t taken_bytes = 0;
    Clock::time_point freed_at;
  };

  vmm::Reach extents_of(CUdeviceptr address, size_t bytes) const;
  void forget_ended_graphs();
  void count_live(const Block& block, int sign);

  const CUdeviceptr base_;
  const size_t bytes_;
  Heap<ReuseFence> heap_;
  std::map<CUdeviceptr, Block> blocks_;
  std::vector<Use> extents_;
  std::vector<Block> kept_for_graphs_;  // Freed, but a graph's launches may still pass data through them.
  size_t unsettled_frees_ = 0;
};

}  // namespace vramguard::spill
