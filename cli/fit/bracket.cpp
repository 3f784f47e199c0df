#include "cli/fit/bracket.hpp"

#include <algorithm>
#include <cmath>

#include "common/sizes.hpp"

namespace vramguard::cli {
namespace {

constexpr int kMostGuesses = 6;
constexpr int kMostForeseen = 2;

/// `step`, doubled for each miss after the first.
uint64_t doubled(uint64_t step, int misses) {
  return static_cast<uint64_t>(
      std::min(std::ldexp(static_cast<double>(step), std::max(misses - 1, 0)), 1e18));
}

}  // namespace

uint64_t Bracket::closing_high(uint64_t low) const {
  return low + static_cast<uint64_t>(static_cast<double>(low) * tolerance_) + 1;
}

uint64_t Bracket::closing_low(uint64_t high) const {
  return static_cast<uint64_t>(std::ceil(static_cast<double>(high - 1) / (1 + tolerance_)));
}

void Bracket::note(uint64_t value, bool is_low, std::optional<uint64_t> guess) {
  if (is_low) {
    low_ = value;
  } else {
    high_ = value;
  }
  if (!guess) return;
  if (!is_low) foreseen_ = 0;
  if (is_low && value <= *guess) foreseen_ = std::min(foreseen_ + 1, kMostForeseen);
  streak_ = is_low ? std::max(streak_, 0) + 1 : std::min(streak_, 0) - 1;
  ++aimed_;
}

uint64_t Bracket::middle() const {
  const uint64_t high = high_.value_or(low_ + 2);
  const double middle = low_ > 0 ? std::sqrt(static_cast<double>(low_) * static_cast<double>(high))
                                 : static_cast<double>(high) / 4;
  return std::clamp(static_cast<uint64_t>(std::llround(middle)), low_ + 1, high - 1);
}

uint64_t Bracket::aim(uint64_t guess) const {
  const uint64_t above = closing_high();
  const uint64_t stride = low_ + doubled(above - low_, streak_ - foreseen_);
  // A guess this near takes two runs to confirm. So does going by `above`, which may close it in one.
  if (streak_ > 0 && guess > above && guess < std::min(closing_high(above), high_.value_or(UINT64_MAX)))
    guess = above;
  if (!high_) return std::max(guess, streak_ > 0 ? stride : low_ + 1);

  const uint64_t high = *high_;
  const uint64_t below = closing_low(high);
  const bool has_turned = aimed_ > std::abs(streak_);
  const bool is_refuted =
      (guess <= low_ && (has_turned || streak_ <= 0)) || (guess >= high && (has_turned || streak_ >= 0));
  if (is_refuted || aimed_ >= kMostGuesses) {
    guess = middle();
  } else if (streak_ > 0) {
    guess = std::max(guess, std::min(stride, middle()));
  } else if (streak_ < 0) {
    guess = std::min(guess, std::max(less_or_zero(high, doubled(high - below, -streak_)), middle()));
  }
  // Nothing is gained by going nearer to an end than would close the bracket.
  return std::clamp(std::clamp(guess, std::min(above, below), std::max(above, below)), low_ + 1, high - 1);
}

}  // namespace vramguard::cli
