#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace vramguard {

/// The counters of `vramguard_stat`. vramguard.h says what they mean.
enum class Stat : uint8_t { reclaims, reserved, unused, spares, loans, refusals, escapes, nulls, absorbed };

inline constexpr std::array<std::string_view, 9> kStatNames{
    "reclaims", "reserved", "unused_reserved", "spares", "loans", "refusals", "escapes", "nulls", "absorbed"};

class Stats {
 public:
  void count(Stat stat) { counts_[static_cast<size_t>(stat)].fetch_add(1, std::memory_order_relaxed); }
  uint64_t operator[](Stat stat) const { return counts_[static_cast<size_t>(stat)].load(); }

 private:
  std::array<std::atomic<uint64_t>, kStatNames.size()> counts_{};
};

}  // namespace vramguard
