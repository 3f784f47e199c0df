#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "vmm/placement/forecast.hpp"

namespace vramguard::vmm {

/// What a plan needs to know of an extent.
struct Occupancy {
  uint64_t live_bytes = 0;
  bool on_device = false;  ///< Or on its way there.
  bool is_held = false;    ///< It cannot move now: it is pinned, moving or in use, or it has no memory.
  bool is_leaving = false;
};

/// Calls `visit(extent, bytes)` for each extent that a range of offsets has bytes in.
template <class Visit>
void for_each_extent(uint64_t extent_bytes, uint64_t offset, uint64_t bytes, Visit visit) {
  for (const uint64_t end = offset + bytes; offset < end;) {
    const uint64_t extent = offset / extent_bytes;
    const uint64_t part = std::min(end, (extent + 1) * extent_bytes) - offset;
    visit(static_cast<uint32_t>(extent), part);
    offset += part;
  }
}

/// When each extent was last used, and when work last met an extent that had been copied back for it. Times
/// are the forecast's progress.
class Past {
 public:
  uint64_t last_use(uint32_t extent) const {
    return extent < extents_.size() ? extents_[extent].last_use : 0;
  }

  /// An extent whose last use came before this can be copied out while those since then are copied in.
  uint64_t a_few_returns_ago() const { return returns_[count_ % returns_.size()]; }

  void note_copy_in(uint32_t extent) { at(extent).has_returned = true; }

  void note_use(uint32_t extent, uint64_t time) {
    at(extent).last_use = time;
    if (std::exchange(at(extent).has_returned, false)) returns_[count_++ % returns_.size()] = time;
  }

 private:
  struct Extent {
    uint64_t last_use = 0;
    bool has_returned = false;
  };

  Extent& at(uint32_t extent) {
    if (extent >= extents_.size()) extents_.resize(extent + 1);
    return extents_[extent];
  }

  std::vector<Extent> extents_;
  std::array<uint64_t, 4> returns_{};
  size_t count_ = 0;
};

/// A forecast, by extent, and from it which extent is the best to lose.
class Prospects {
 public:
  /// A use of an extent, or the end of a buffer in it.
  struct Change {
    uint64_t time;
    uint32_t extent;
    int32_t live_bytes;
    bool is_use;
  };

  Prospects(const Forecast& forecast, uint64_t extent_bytes, size_t extents);

  uint64_t start() const { return start_; }
  uint64_t horizon() const { return horizon_; }  ///< Zero if nothing is foreseen.
  std::span<const Change> changes() const { return changes_; }

  /// Whether the extent is going to be read, and nothing else is going to happen to it.
  bool is_only_read(uint32_t extent) const;

  /// Counts an extent that is away against the link, around its next use from `time` on. Negative bytes
  /// take that back.
  void book_return(uint32_t extent, uint64_t time, int64_t bytes);

  /// Of the extents that are on the device and not held, the one that stays away longest for what it costs to
  /// move. Never one that is used at `time`.
  std::optional<uint32_t> best_to_lose(std::span<const Occupancy> extents, const Past& past,
                                       uint64_t time) const;

  /// How long an extent should have been idle for the device to be done with it.
  uint64_t least_rest() const;

 private:
  struct Track {
    std::vector<uint64_t> uses;
    bool changes = false;
    // A plan asks again and again, at rising times. The latest answer holds from `asked_at` until `next`.
    mutable uint64_t asked_at = UINT64_MAX;
    mutable uint64_t next = 0;
    mutable uint32_t phase = 0;
  };

  const Track* find_next_use(uint32_t extent, uint64_t time) const;

  uint64_t extent_bytes_;
  uint64_t start_;
  uint64_t horizon_;
  std::vector<Change> changes_;
  std::vector<Track> tracks_;
  std::array<float, 32> bookings_{};  // Extents that come back in each part of the horizon.
};

}  // namespace vramguard::vmm
