#pragma once

#include "vmm/placement/prospects.hpp"

namespace vramguard::vmm {

/// Which extents leave the device, and which come to it, while work goes on. It calls nothing.
///
/// It plays the forecast through, and gives each extent that will be missed the place of the one that is then
/// the best to lose. That one may leave as soon as its last use has been submitted, however long before its
/// place is needed. A wrong forecast costs only time: its owner still gets each piece of work what it needs.
class Timetable {
 public:
  using Look = FunctionRef<Occupancy(uint32_t extent)>;

  explicit Timetable(uint64_t extent_bytes) : extent_bytes_(extent_bytes) {}

  /// Of the work that is about to be submitted.
  void note(uint64_t kind, std::span<const Operand> operands);
  void note_end(uint64_t buffer) { forecast_.end(buffer); }

  /// Of an extent that work is waiting for, and that had not set out yet.
  void note_miss(uint32_t extent);

  // Of each move that sets out, planned or not.
  void note_departure(uint32_t extent);
  void note_arrival(uint32_t extent, bool has_data);

  bool is_outdated() const;

  /// `spare` is how many more extents the device can take.
  void plan(std::vector<Occupancy> extents, size_t spare);

  /// The next extent that is to leave, if its time has come.
  std::optional<uint32_t> departure(Look look);

  /// The next extent that is to come, likewise.
  std::optional<uint32_t> arrival(Look look);

  /// The best extent to lose now, whatever the plan was.
  std::optional<uint32_t> victim(std::span<const Occupancy> extents) const;

  /// How many frames to keep free, for needs that were not foreseen.
  size_t reserve() const;

  bool is_only_read(uint32_t extent) const { return prospects_.is_only_read(extent); }
  uint64_t period() const { return forecast_.period(); }

 private:
  struct Step {
    uint32_t extent;
    uint64_t after;  // The time of the last use that comes before it.
    uint64_t live_bytes;
  };

  uint64_t now() const { return forecast_.progress(); }

  const uint64_t extent_bytes_;
  Forecast forecast_;
  Past past_;
  Prospects prospects_{forecast_, extent_bytes_, 0};
  std::deque<Step> departures_;
  std::deque<Step> arrivals_;
  uint64_t planned_epoch_ = 0;
  bool has_gone_astray_ = false;
  float surprises_ = 0;  // Misses that were not in the plan, fading.
};

}  // namespace vramguard::vmm
