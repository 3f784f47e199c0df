#pragma once

#include <cstdint>
#include <optional>

namespace vramguard::cli {

/// Closes in on the place where runs change from one outcome to the other: above `low`, and at most `high`.
///
/// It follows the caller's guesses as long as they serve. While they keep erring to one side its steps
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
  uint64_t closing_high() const { return closing_high(low_); }

  /// `guess` is the largest value that was expected to fall low. There is none for a run that was not aimed,
  /// and only meant to measure.
  void note(uint64_t value, bool is_low, std::optional<uint64_t> guess = {});

  /// What to try next, between the ends. The bracket must not be exact.
  uint64_t aim(uint64_t guess) const;

  /// The middle, by ratio. There must be a `high`.
  uint64_t middle() const;

 private:
  uint64_t closing_high(uint64_t low) const;
  uint64_t closing_low(uint64_t high) const;

  double tolerance_;
  uint64_t low_ = 0;
  std::optional<uint64_t> high_;
  int streak_ = 0;
  int foreseen_ = 0;  // Runs of a low streak that their guess expected, and so are no sign of its error.
  int aimed_ = 0;
};

}  // namespace vramguard::cli
