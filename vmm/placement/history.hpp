#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/hash.hpp"

namespace vramguard::vmm {

/// Neighbouring extents that one piece of work may touch.
struct Reach {
  uint32_t first;
  uint32_t count;
  float cost;  ///< What the work loses for each of them that is on the host. One swap of two extents costs 1.

  uint32_t end() const { return first + count; }
};

/// The latest work of a program, and the period with which it repeats. Its memory is bounded.
class History {
 public:
  static constexpr size_t kLongestPeriod = 32768;

  /// Work is the same as earlier work if it has the same `kind` and reaches the same extents.
  void add(uint64_t kind, std::span<const Reach> reaches) {
    uint64_t key = mix(0, kind);
    for (const Reach& reach : reaches) key = mix(key, uint64_t{reach.first} << 32 | reach.count);
    if (entries_.size() > kLongestPeriod) entries_.pop_front();
    entries_.push_back({key, {reaches.begin(), reaches.end()}});
    ++now_;
    follow_period();
  }

  /// Zero while none is known.
  size_t period() const { return period_; }

  /// The work that is expected `distance` after the latest, which is at zero. Less than a period.
  std::span<const Reach> ahead(size_t distance) const {
    return entries_[entries_.size() - 1 - (distance == 0 ? 0 : period_ - distance)].reaches;
  }

  uint64_t now() const { return now_; }

 private:
  /// Work that was never seen before may be a step's one odd part, and the period still hold after it.
  static constexpr size_t kMostMisses = 64;

  struct Entry {
    uint64_t key;
    std::vector<Reach> reaches;
  };

  /// One piece of work recurs within a period too, so a place is recognised by what led up to it.
  static constexpr std::array<size_t, 2> kLeadIns{2, 16};

  void follow_period() {
    const bool as_expected =
        period_ > 0 && entries_[entries_.size() - 1 - period_].key == entries_.back().key;
    hits_ = as_expected ? hits_ + 1 : 0;
    misses_ = as_expected ? 0 : misses_ + 1;
    if (misses_ > kMostMisses) period_ = 0;

    if (last_seen_.size() > 4 * kLongestPeriod)
      std::erase_if(last_seen_, [&](const auto& seen) { return now_ - seen.second > kLongestPeriod; });
    uint64_t hash = 0;
    size_t hashed = 0;
    for (const size_t length : kLeadIns) {
      if (length > entries_.size()) return;
      while (hashed < length) hash = mix(hash, entries_[entries_.size() - ++hashed].key);
      const uint64_t before = std::exchange(last_seen_[hash], now_);
      if (before == 0 || now_ - before >= entries_.size() || hits_ >= length) continue;
      period_ = now_ - before;
      hits_ = length;
      misses_ = 0;
    }
  }

  std::deque<Entry> entries_;
  std::unordered_map<uint64_t, uint64_t> last_seen_;  // By the hash of a lead-in.
  uint64_t now_ = 0;
  size_t period_ = 0;
  size_t hits_ = 0;  // In a row.
  size_t misses_ = 0;
};

}  // namespace vramguard::vmm
