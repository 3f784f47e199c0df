#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/result.hpp"

namespace vramguard {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

/// A size as a user wrote it: a number of bytes, or a share of a whole that is known only later.
class Size {
 public:
  static constexpr Size bytes(uint64_t count) { return {count, false}; }
  static constexpr Size parts_per_million(uint64_t parts) { return {parts, true}; }

  /// The size in bytes. `whole` matters only for a share.
  uint64_t of(uint64_t whole) const;
  /// The same, but no more than `whole`.
  uint64_t within(uint64_t whole) const { return std::min(of(whole), whole); }
  bool is_share() const { return is_share_; }
  bool is_zero() const { return amount_ == 0; }

 private:
  constexpr Size(uint64_t amount, bool is_share) : amount_(amount), is_share_(is_share) {}

  uint64_t amount_;
  bool is_share_;
};

/// Reads `8GiB`, `8G`, `8Gi` (binary), `8GB` (decimal), `1.5 gib`, `50%`, and plain bytes if they are 0 or
/// at least 1 MiB.
Result<Size> parse_size(std::string_view text);

/// About three digits in the largest binary unit that fits: `12 bytes`, `1.5 KiB`, `458 MiB`.
std::string format_size(uint64_t bytes);

constexpr uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

/// `from - amount`, stopping at zero.
constexpr uint64_t less_or_zero(uint64_t from, uint64_t amount) { return from > amount ? from - amount : 0; }

}  // namespace vramguard
