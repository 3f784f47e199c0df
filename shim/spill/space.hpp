#pragma once

#include <map>

#include "shim/spill/backing.hpp"
#include "shim/spill/hold.hpp"
#include "vmm/heap.hpp"

namespace vramguard::spill {

/// How far an allocation may go for its memory.
enum class Depth : uint8_t {
  device,     ///< Only where nothing has to be spilled.
  host,       ///< Others may be moved out for it.
  only_host,  ///< The device is to count as full.
  loan,       ///< As that, and past the spill size.
};

/// A live allocation.
struct Block {
  CUdeviceptr address = 0;
  size_t bytes = 0;  ///< As asked for.
  size_t taken = 0;
  CUdevice device = 0;
  uint64_t id = 0;
  CUcontext context = nullptr;  ///< A plain one ends with it.
  CUmemoryPool pool = nullptr;  ///< That a stream-ordered one was asked of.
  GraphEnd graph;
  uint64_t capture_id = 0;
  bool syncs_memops = false;
  bool is_pinned = false;
};

/// One device's movable addresses: who has which, and when they move. Spill's lock guards it, and a context
/// of the device must be current, in a relaxed capture mode.
class Space {
 public:
  using Reaches = std::span<const vmm::Reach>;

  Space(const Services& services, Stalls& stalls, CUdevice device, CUdeviceptr base, size_t bytes);

  // These two need no lock.
  bool holds(CUdeviceptr address) const { return address - base_ < bytes_; }
  bool is_under_pressure() const { return is_under_pressure_.load(std::memory_order_relaxed); }

  // space.cpp

  /// `block` has all but its address. `inherit` gets each hold that was usable, and is now the new owner's.
  Result<CUdeviceptr> allocate(Block block, Depth depth, FunctionRef<bool(Hold&)> is_usable,
                               FunctionRef<void(Hold&)> inherit);
  void free(CUdeviceptr address, const std::shared_ptr<Hold>& hold);

  Block* block_at(CUdeviceptr inside);
  std::vector<CUdeviceptr> blocks_of(CUcontext context) const;

  /// From `address` to the end of its allocation, or for `most_bytes`.
  std::optional<vmm::Reach> reach_from(CUdeviceptr address, size_t most_bytes = SIZE_MAX);

  /// Gives back the extents that have held nothing for `age`. Returns the device memory that this frees.
  uint64_t trim(Clock::duration age = {});

  /// Only those of one freed block. If that drain is still to come, `trim_after_drain` does it then.
  void trim(const Block& block, uint64_t after_drain);
  void trim_after_drain();

  /// Destroys our events and streams in it.
  void leave(CUcontext context);

  /// For one that has not ended after all. No capture may be under way.
  void come_back_to(CUcontext context);

  // pressure.cpp

  /// Before work that reaches these.
  void place(uint64_t kind, Reaches reaches);

  /// Notes work for which nothing is to move.
  void note(uint64_t kind, Reaches reaches);

  size_t absent_in(const vmm::Reach& reach) const;

  /// For the driver. Returns whether it freed any device memory.
  bool make_room(uint64_t bytes, Urgency urgency);

  /// Leaves the driver something to live on while nothing can move.
  void before_capture();

  /// Brings it to the device until it is freed.
  bool pin(Block& block);

  /// Now and then: looks for room, brings extents home, and ends the pressure.
  void tend();

  const CUdevice device;
  Backing backing;

 private:
  // space.cpp
  void settle();
  bool is_clear(uint32_t extent) const { return heap_.is_clear(extent * kExtent, kExtent); }
  static vmm::Reach extents_of(size_t offset, size_t bytes);
  void count_live(size_t offset, size_t bytes, int sign);
  void count_pin(const Block& block, int sign);
  uint64_t drop_idle(const vmm::Reach& reach, Clock::duration age);
  size_t unmapped_in(const vmm::Reach& reach) const;
  bool has_idle_extents() const;
  void fill_from_device(const vmm::Reach& reach);
  void fill_from_idle(const vmm::Reach& reach, bool may_use_device);
  std::optional<Error> back(const vmm::Reach& reach, Depth depth);

  // pressure.cpp
  void feel_pressure();
  std::vector<vmm::Standing> standings() const;
  size_t move(std::span<const vmm::Swap> swaps, Urgency urgency = Urgency::for_speed);
  size_t measure_room(uint64_t headroom);
  void take_back_reserves();
  void come_home();

  const Services services_;
  Stalls& stalls_;
  const CUdeviceptr base_;
  const size_t bytes_;
  vmm::Heap<Hold> heap_;
  std::map<CUdeviceptr, Block> blocks_;
  std::vector<Block> kept_for_graphs_;  // Freed, but a graph's launches may still pass data through them.
  std::map<uint64_t, vmm::Reach> late_trims_;  // By the drain that each waits for.
  size_t unsettled_ = 0;
  vmm::Placement placement_;

  std::atomic<bool> is_under_pressure_{false};
  size_t room_ = 0;  // Under pressure: how many more extents the device is thought to take.
  Clock::time_point short_at_;
  Clock::time_point made_room_at_;
  Clock::time_point tended_at_;
};

}  // namespace vramguard::spill
