#pragma once

#include <algorithm>
#include <chrono>

#include "record/timeline_format.hpp"

namespace vramguard::record {

/// Writes a record's timeline, into memory that the `Writer` owns. It has no lock of its own: callers hold
/// the side table's, so that events are in the same order as the table's changes.
class Timeline {
 public:
  static size_t bytes_for(uint64_t events) { return sizeof(TimelineHeader) + (events + 1) * sizeof(Event); }

  /// `memory` has `bytes_for(events)`, and its header is zeroed.
  Timeline(void* memory, uint64_t events);

  void add_change(TrackBlock& track, uint64_t address, uint64_t bytes, bool is_taken, bool is_loan);
  void add_failure(const TrackBlock& track, uint64_t asked_bytes, uint64_t free_bytes);
  void add_spill(uint64_t spilled_bytes, uint64_t moved_bytes);

  /// Needs no lock.
  void note_exit() const { header_.end_time.set(now()); }

  /// Up to the last event that has been written. Needs no lock.
  size_t bytes_used() const { return bytes_for(std::min(header_.events.get(), header_.slots - 1)); }

  /// Appends a copy that ends now, and has no unused event slots.
  void copy_to(std::string& bytes) const;

 private:
  uint64_t now() const;
  Interval& add(Event event);
  Interval& start_interval(uint64_t time);
  void widen_intervals();

  TimelineHeader& header_;
  Event* const ring_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Interval* current_ = nullptr;
  uint64_t slot_ = 0;
  uint64_t sum_ = 0;
  int shift_ = 8;  // Times that agree above this many bits share an interval.
};

}  // namespace vramguard::record
