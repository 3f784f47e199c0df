#include "record/timeline.hpp"

#include <cstddef>
#include <cstring>
#include <string>

namespace vramguard::record {
namespace {

void add_to(Mark& mark, const Mark& later) {
  if (mark.count == 0) mark.time = later.time;
  mark.count += later.count;
  mark.most_bytes = std::max(mark.most_bytes, later.most_bytes);
}

void add_to(Interval& interval, const Interval& later) {
  if (later.highest_sum > interval.highest_sum) {
    interval.highest = later.highest;
    interval.highest_sum = later.highest_sum;
  }
  interval.last = later.last;
  for (size_t type = 0; type < kMarkTypes; ++type) add_to(interval.marks[type], later.marks[type]);
}

/// After its last sample has changed.
void keep_highest(Interval& interval, uint64_t sum) {
  if (sum <= interval.highest_sum && interval.highest.time != 0) return;
  interval.highest = interval.last;
  interval.highest_sum = sum;
}

}  // namespace

Timeline::Timeline(void* memory, uint64_t events)
    : header_(*static_cast<TimelineHeader*>(memory)), ring_(reinterpret_cast<Event*>(&header_ + 1)) {
  header_.slots = events + 1;
}

// Never zero.
uint64_t Timeline::now() const {
  return static_cast<uint64_t>((std::chrono::steady_clock::now() - start_).count()) + 1;
}

// A run of days fits, since intervals grow as it goes on.
void Timeline::widen_intervals() {
  auto& intervals = header_.intervals;
  for (size_t count = intervals.size(); count > intervals.size() * 3 / 4;) {
    ++shift_;
    size_t kept = 0;
    for (size_t next = 1; next < count; ++next) {
      if (intervals[next].last.time >> shift_ == intervals[kept].last.time >> shift_) {
        add_to(intervals[kept], intervals[next]);
      } else if (++kept != next) {
        intervals[kept] = intervals[next];
      }
    }
    count = kept + 1;
    header_.interval_count.set(count);
  }
}

Interval& Timeline::start_interval(uint64_t time) {
  if (header_.interval_count.get() == header_.intervals.size()) widen_intervals();
  const uint64_t count = header_.interval_count.get();
  Interval& fresh = header_.intervals[count];
  fresh = {.last = count > 0 ? header_.intervals[count - 1].last : Sample{}};
  fresh.last.time = time;
  if (count + 1 < header_.intervals.size()) header_.intervals[count + 1].last.time = time;
  header_.interval_count.set(count + 1);
  return fresh;
}

Interval& Timeline::add(Event event) {
  event.time = now();
  ring_[slot_] = event;
  if (++slot_ == header_.slots) slot_ = 0;
  header_.events.set(header_.events.get() + 1);
  if (current_ == nullptr || current_->last.time >> shift_ != event.time >> shift_)
    current_ = &start_interval(event.time);
  current_->last.time = event.time;
  return *current_;
}

void Timeline::add_change(TrackBlock& track, uint64_t address, uint64_t bytes, bool is_taken, bool is_loan) {
  const EventType type = is_taken ? (is_loan ? EventType::lend : EventType::allocate)
                                  : (is_loan ? EventType::repay : EventType::free);
  Interval& interval = add({0, address, bytes, track.site, type});
  const uint64_t change = is_taken ? bytes : 0 - bytes;
  if (track.peaks.get() != header_.peaks.get()) {
    track.bytes_at_peak.set(track.bytes.get());
    track.peaks.set(header_.peaks.get());
  }
  track.bytes.set(track.bytes.get() + change);
  interval.last.bytes[track.column] += change;
  if (track.column != kPinned) sum_ += change;
  if (is_loan) interval.last.bytes[kLent] += change;
  if (is_loan && is_taken) add_to(interval.marks[kLoanMark], {1, interval.last.time, bytes});
  keep_highest(interval, sum_);
  if (sum_ <= header_.peak_bytes.get()) return;
  header_.peak_bytes.set(sum_);
  header_.peak_time.set(interval.last.time);
  header_.peaks.set(header_.peaks.get() + 1);
}

void Timeline::add_failure(const TrackBlock& track, uint64_t asked_bytes, uint64_t free_bytes) {
  Interval& interval = add({0, free_bytes, asked_bytes, track.site, EventType::failure});
  add_to(interval.marks[kFailureMark], {1, interval.last.time, asked_bytes});
  keep_highest(interval, sum_);
}

void Timeline::add_spill(uint64_t spilled_bytes, uint64_t moved_bytes) {
  Interval& interval = add({0, moved_bytes, spilled_bytes, 0, EventType::spill});
  if (spilled_bytes > interval.last.bytes[kSpilled] || moved_bytes > header_.moved_bytes.get())
    add_to(interval.marks[kSpillMark], {1, interval.last.time, spilled_bytes});
  interval.last.bytes[kSpilled] = spilled_bytes;
  header_.moved_bytes.set(moved_bytes);
  keep_highest(interval, sum_);
}

void Timeline::copy_to(std::string& bytes) const {
  const uint64_t slots = std::min(header_.slots, header_.events.get() + 1);
  const size_t start = bytes.size();
  bytes.append(reinterpret_cast<const char*>(&header_), bytes_for(slots - 1));
  const uint64_t end_time = now();
  std::memcpy(&bytes[start + offsetof(TimelineHeader, slots)], &slots, sizeof slots);
  std::memcpy(&bytes[start + offsetof(TimelineHeader, end_time)], &end_time, sizeof end_time);
}

}  // namespace vramguard::record
