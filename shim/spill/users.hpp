#pragma once

#include "shim/spill/space.hpp"

namespace vramguard::spill {

/// What a piece of closed work needs of one extent.
struct Need {
  uint32_t extent;
  bool is_written;
  bool may_stay_on_host;

  bool is_met_by(const vmm::Extent& state) const {
    if (!state.is_settled()) return false;
    if (state.tier == vmm::Tier::device) return !is_written || !state.is_read_only;
    return may_stay_on_host && state.is_mapped_on_host;
  }
};

/// Knows which of the closed work that was queued may still be using each extent.
///
/// An event for each launch would slow a program that the processor paces. So the work of a stream forms
/// batches, and another thread puts a fence behind each. Every method needs the space's lock.
class Users {
 public:
  Users(const Services& services, Space& space) : services_(services), space_(space) {}

  /// Forgets all work. Until `earlier_work` has passed, every extent counts as in use.
  void reset(FenceRef earlier_work);

  /// An extent is claimed from when work has found it ready until that work is queued.
  void claim(uint32_t extent) { ++at(extent).claims; }
  void unclaim(uint32_t extent) { --at(extent).claims; }
  bool is_claimed(uint32_t extent) const { return extent < extents_.size() && extents_[extent].claims > 0; }

  /// Work on these extents has been queued. For a thread's own default stream, which no other thread can
  /// name, this lets the lock go.
  void add(Space::Lock& lock, CUcontext context, CUstream stream, std::span<const Need> needs);

  /// Whether no work can be using the extent, as of the last poll of the fences.
  bool is_idle(uint32_t extent) const;
  bool all_are_idle() const;
  bool is_in_open_batch(uint32_t extent) const;
  size_t batches_under_way() const;

  /// Puts a fence behind each batch that has used `least_extents` or more. It lets the lock go.
  void close_batches(Space::Lock& lock, size_t least_extents);

  /// Closes its batch, and returns once no other thread will name the stream. It lets the lock go.
  void before_stream_ends(Space::Lock& lock, CUstream stream);

 private:
  struct Batch {
    CUcontext context;
    CUstream stream;
    size_t extents = 0;
    FenceRef fence = nullptr;  // Null while it is open, or being closed.

    bool has_ended() const { return fence != nullptr && fence->has_passed(); }
  };
  using BatchRef = std::shared_ptr<Batch>;

  struct Extent {
    uint32_t claims = 0;
    std::vector<BatchRef> batches;
  };

  Extent& at(uint32_t extent);
  void close(Space::Lock& lock, const BatchRef& batch);
  void close_each(Space::Lock& lock, FunctionRef<bool(const Batch&)> is_due);

  const Services& services_;
  Space& space_;
  FenceRef earlier_work_;
  std::vector<Extent> extents_;
  std::vector<BatchRef> open_;    // One for each stream.
  std::vector<BatchRef> closed_;  // That had not ended when last looked at.
};

}  // namespace vramguard::spill
