#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/function_ref.hpp"
#include "record/timeline_format.hpp"

namespace vramguard::record {

/// A record's timeline, as it is read back. It owns the outline. The events stay in the file, since there may
/// be any number of them.
class History {
 public:
  /// `bytes` is the file from `offset` on, as far as it has been read. Nothing if too little of it is there.
  static std::optional<History> read(const std::string& path, uint64_t offset, std::string_view bytes,
                                     bool has_end_mark);

  /// Oldest first, with times that never go back, and only of the types that are known.
  void for_each_event(FunctionRef<void(const Event&)> visit) const;

  /// How many of the kept events are of no known type, as those in a lost page are. It reads them all.
  uint64_t count_damaged_events() const;

  uint64_t peak_bytes = 0;
  uint64_t peak_time = 0;
  uint64_t peaks = 0;
  uint64_t moved_bytes = 0;
  uint64_t end_time = 0;     ///< Of the last event, if the process did not exit.
  uint64_t events = 0;       ///< All that there were.
  uint64_t events_lost = 0;  ///< The oldest, which `for_each_event` does not have.
  uint64_t events_kept = 0;
  std::vector<Sample> samples;  ///< In order of time.
  std::array<std::vector<Mark>, kMarkTypes> marks;
  bool is_cut = false;
  bool has_lost_intervals = false;
  bool is_piped = false;  ///< Its events are then out of reach.

  bool has_last_event() const { return events_lost + events_kept == events; }

 private:
  void add(const Interval& interval);
  void find_events();
  void for_each_slot(FunctionRef<void(Event&)> visit) const;

  std::string path_;
  uint64_t ring_ = 0;  // Its offset.
  uint64_t slots_ = 0;
};

}  // namespace vramguard::record
