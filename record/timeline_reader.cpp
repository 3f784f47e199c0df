#include "record/timeline_reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include "common/descriptor.hpp"
#include "common/sizes.hpp"

namespace vramguard::record {

// A process that is killed while it widens the intervals leaves some of them there twice.
void History::add(const Interval& interval) {
  if (!samples.empty() && interval.last.time <= samples.back().time) return;
  const uint64_t highest = interval.highest.time;
  if (highest > (samples.empty() ? 0 : samples.back().time) && highest < interval.last.time)
    samples.push_back(interval.highest);
  samples.push_back(interval.last);
  for (size_t type = 0; type < kMarkTypes; ++type) {
    if (interval.marks[type].count > 0) marks[type].push_back(interval.marks[type]);
  }
}

void History::find_events() {
  struct stat status{};
  is_piped = stat(path_.c_str(), &status) != 0 || !S_ISREG(status.st_mode);
  if (is_piped) {
    events_lost = events;
    return;
  }
  const uint64_t there = less_or_zero(static_cast<uint64_t>(status.st_size), ring_) / sizeof(Event);
  is_cut = there < slots_;
  events_lost = less_or_zero(events, slots_ - 1);
  // What is left of a ring that has gone round has a hole. The latest round, at its start, serves if it is
  // whole, since the levels before it are reckoned back from the end.
  const uint64_t in_latest_round = events % slots_;
  if (is_cut && events_lost > 0) events_lost = events - (in_latest_round <= there ? in_latest_round : 0);
  events_kept = std::min(events - events_lost, there);
}

std::optional<History> History::read(const std::string& path, uint64_t offset, std::string_view bytes,
                                     bool has_end_mark) {
  constexpr size_t kFixedPart = offsetof(TimelineHeader, intervals);
  const auto header = std::make_unique<TimelineHeader>();
  const size_t size = bytes.copy(reinterpret_cast<char*>(header.get()), sizeof *header);
  if (size < kFixedPart || header->slots == 0) return std::nullopt;

  History history;
  history.path_ = path;
  history.ring_ = offset + sizeof *header;
  history.slots_ = header->slots;
  history.peak_bytes = header->peak_bytes.value;
  history.peak_time = header->peak_time.value;
  history.peaks = header->peaks.value;
  history.moved_bytes = header->moved_bytes.value;
  history.events = header->events.value;
  const size_t count = std::min<size_t>(header->interval_count.value, (size - kFixedPart) / sizeof(Interval));
  for (const Interval& interval : std::span(header->intervals).first(count)) history.add(interval);
  const size_t with_mark =
      std::min(count + (has_end_mark && count > 0 ? 1 : 0), (size - kFixedPart) / sizeof(Interval));
  history.has_lost_intervals = std::ranges::any_of(std::span(header->intervals).first(with_mark),
                                                   [](const Interval& one) { return one.last.time == 0; });
  const uint64_t last_time = history.samples.empty() ? 0 : history.samples.back().time;
  history.end_time =
      count == header->interval_count.value ? std::max(header->end_time.value, last_time) : last_time;
  history.find_events();
  return history;
}

void History::for_each_slot(FunctionRef<void(Event&)> visit) const {
  if (events_kept == 0) return;
  const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  std::vector<Event> batch(std::min<uint64_t>(events_kept, 8192));
  for (uint64_t done = 0; done < events_kept;) {
    const uint64_t slot = (events_lost + done) % slots_;
    const size_t wanted = std::min({uint64_t{batch.size()}, events_kept - done, slots_ - slot});
    const ssize_t got = pread(file.get(), batch.data(), wanted * sizeof(Event),
                              static_cast<off_t>(ring_ + slot * sizeof(Event)));
    const size_t count = got > 0 ? static_cast<size_t>(got) / sizeof(Event) : 0;
    if (count == 0) return;
    for (Event& event : std::span(batch).first(count)) visit(event);
    done += count;
  }
}

void History::for_each_event(FunctionRef<void(const Event&)> visit) const {
  uint64_t time = 0;
  for_each_slot([&](Event& event) {
    // A running process may have written a newer one over it since.
    if (event.time > end_time || !event.is_known()) return;
    event.time = time = std::max(time, event.time);
    visit(event);
  });
}

uint64_t History::count_damaged_events() const {
  uint64_t count = 0;
  for_each_slot([&](const Event& event) { count += event.is_known() && event.time != 0 ? 0 : 1; });
  return count;
}

}  // namespace vramguard::record
