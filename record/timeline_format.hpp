// What a record keeps of time: the latest events one by one, and the whole run in outline. It lies where the
// record's `ProcessBlock` says: a `TimelineHeader`, and then a ring of events.
#pragma once

#include "record/record_format.hpp"

namespace vramguard::record {

/// The levels that are followed. The first two say how much of the owners' memory is in the host's.
enum Column : uint8_t { kSpilled, kLent, kPinned, kOtherOwners, kFirstOwner };
constexpr uint8_t kColumns = 32;

/// Times are in nanoseconds from the record's start.
struct Sample {
  uint64_t time;
  std::array<uint64_t, kColumns> bytes;
};

enum MarkType : uint8_t { kFailureMark, kLoanMark, kSpillMark, kMarkTypes };

/// All that happened of one type in one interval.
struct Mark {
  uint64_t count;
  uint64_t time;  ///< Of the first.
  uint64_t most_bytes;
};

/// A stretch of time in which something happened.
struct Interval {
  Sample highest;  ///< By the owners' sum.
  Sample last;
  uint64_t highest_sum;
  std::array<Mark, kMarkTypes> marks;
};

// NOLINTNEXTLINE(performance-enum-size)
enum class EventType : uint32_t { allocate = 1, free = 2, lend = 3, repay = 4, failure = 5, spill = 6 };

/// A failure has the bytes that were asked for and, as its address, those that were free. A spill has no
/// site; it has the bytes that are spilled now and, as its address, all that has been moved.
struct Event {
  bool is_known() const { return type >= EventType::allocate && type <= EventType::spill; }
  bool takes() const { return type == EventType::allocate || type == EventType::lend; }

  /// What it adds to its site's bytes, modulo 2^64.
  uint64_t change() const {
    return takes() ? bytes : type == EventType::free || type == EventType::repay ? 0 - bytes : 0;
  }

  uint64_t time;
  uint64_t address;
  uint64_t bytes;
  uint32_t site;
  EventType type;
};

struct TimelineHeader {
  /// Event `n` is in slot `n % slots`. One slot is always being written, so the latest `slots - 1` count.
  uint64_t slots;
  Counter events;
  Counter peak_bytes;  ///< The owners' sum, over all devices.
  Counter peak_time;
  Counter peaks;  ///< How often the peak has been raised.
  Counter moved_bytes;
  Counter end_time;  ///< Zero until the process exits by itself.
  Counter interval_count;
  /// The one after the last has a `last.time` too, as the blocks have a word after them.
  std::array<Interval, 1024> intervals;
};

static_assert(sizeof(Event) == 32 && sizeof(TimelineHeader) == 622656,
              "stored records must stay readable: change kVersion, and teach the reader both");

}  // namespace vramguard::record
