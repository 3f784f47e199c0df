#include "cli/fit/bracket.hpp"

#include <gtest/gtest.h>

#include "common/function_ref.hpp"

namespace vramguard::cli {
namespace {

/// The aimed runs that it takes to close in on `largest`, after one that measured. `guess_for` is given the
/// count of those so far.
int runs_to_close(uint64_t largest, double tolerance, FunctionRef<uint64_t(const Bracket&, int)> guess_for) {
  Bracket bracket(tolerance);
  bracket.note(largest / 10, true);
  int runs = 0;
  for (; !bracket.is_closed() && runs < 1000; ++runs) {
    const uint64_t guess = guess_for(bracket, runs);
    const uint64_t value = bracket.aim(guess);
    bracket.note(value, value <= largest, guess);
  }
  EXPECT_LE(bracket.low(), largest);
  EXPECT_GT(bracket.high().value_or(0), largest);
  return runs;
}

TEST(Bracket, AFirstGuessWithinTheToleranceTakesTwoRuns) {
  for (uint64_t first = 9530; first <= 10'490; first += 20) {
    for (uint64_t later = 10'000; later <= 10'480; later += 20) {
      const auto guess = [&](const Bracket& /*unused*/, int runs) { return runs == 0 ? first : later; };
      ASSERT_EQ(runs_to_close(10'000, 0.05, guess), 2) << first << ", " << later;
    }
  }
}

TEST(Bracket, GuessesThatFellShortButCompletedDoNotLengthenTheStep) {
  for (uint64_t first = 5000; first <= 9000; first += 500) {
    const auto guess = [&](const Bracket& /*unused*/, int runs) {
      return runs == 0 ? first : uint64_t{9950};
    };
    EXPECT_EQ(runs_to_close(10'000, 0.05, guess), 3) << first;
  }
}

TEST(Bracket, ClosesWhateverTheGuesses) {
  for (const double tolerance : {0.0, 0.05}) {
    const auto creeps = [](const Bracket& bracket, int /*unused*/) { return bracket.low() + 1; };
    const auto soars = [](const Bracket& /*unused*/, int /*unused*/) { return uint64_t{1} << 40; };
    EXPECT_LT(runs_to_close(1'000'000, tolerance, creeps), 50);
    EXPECT_LT(runs_to_close(1'000'000, tolerance, soars), 50);
  }
}

}  // namespace
}  // namespace vramguard::cli
