#pragma once

#include <cstdint>
#include <optional>

namespace vramguard::cli {

/// Closes in on the place where runs change from one outcome to the other: above `low`, and at most `high`.
///
/// It follows the caller's guesses as long as they serve. While they keep falling on one side its steps
/// double, and in the end it bisects, so it closes whatever the guesses are.
class Bracket {
 public:
  /// It is closed once all that is still in doubt lies within `tolerance` of its ends, as a share.
  explicit Bracket(double tolerance) : tolerance_(tolerance) {}

  uint64_t low() const { return low_; }  ///< Zero until something has fallen on that side.
  std::optional<uint64_t> high() const { return high_; }
  /// How many aimed runs in a row fell low or, if negative, high.
  int streak() const { return streak_; }
  bool is_exact() const { return high_ == low_ + 1; }
  bool is_closed() const { return high_ && *high_ <= closing_high(); }

  /// The largest `high` that would close it.
  uint64_t closing_high() const;

  /// `was_aimed` says that the run was meant to land near the place, and not merely to measure.
  void note(uint64_t value, bool is_low, bool was_aimed);

  /// What to try next, between the ends. The bracket must not be exact.
  uint64_t aim(uint64_t guess) const;

  /// The middle, by ratio. There must be a `high`.
  uint64_t middle() const;

 private:
  uint64_t closing_low(uint64_t high) const;

  double tolerance_;
  uint64_t low_ = 0;
  std::optional<uint64_t> high_;
  int streak_ = 0;
  int aimed_ = 0;
};

}  // namespace vramguard::cli
