#include "common/host_budget.hpp"

#include <gtest/gtest.h>

#include <thread>

namespace vramguard {
namespace {

class HostBudgetTest : public testing::Test {
 protected:
  std::string refusal_of(uint64_t bytes, HostUse use) {
    const auto share = budget.take(bytes, use);
    return share ? "" : share.error().message;
  }

  Settings settings = [] {
    Settings chosen;
    chosen.loan = Size::bytes(4 * kMiB);
    chosen.spill = Size::bytes(8 * kMiB);
    chosen.host_floor = Size::bytes(0);
    return chosen;
  }();
  HostBudget budget{settings};
};

TEST_F(HostBudgetTest, EachUseHasItsOwnCap) {
  EXPECT_EQ(refusal_of(4 * kMiB, HostUse::loan), "");
  EXPECT_TRUE(refusal_of(5 * kMiB, HostUse::loan).starts_with("VRAMGUARD_LOAN is 4 MiB"));
  EXPECT_EQ(refusal_of(8 * kMiB, HostUse::spill), "");
  EXPECT_TRUE(refusal_of(9 * kMiB, HostUse::spill).starts_with("VRAMGUARD_SPILL is 8 MiB"));
  EXPECT_EQ(refusal_of(12 * kMiB, HostUse::spilled_loan), "");
  EXPECT_NE(refusal_of(13 * kMiB, HostUse::spilled_loan), "");
  EXPECT_EQ(refusal_of(64 * kMiB, HostUse::pager), "");
}

TEST_F(HostBudgetTest, OnlyTheDefaultCapIsLifted) {
  settings.loan_is_default = true;
  EXPECT_EQ(refusal_of(5 * kMiB, HostUse::uncapped_loan), "");
  settings.loan_is_default = false;
  EXPECT_NE(refusal_of(5 * kMiB, HostUse::uncapped_loan), "");
}

TEST_F(HostBudgetTest, AShareCountsWhileItLives) {
  {
    const auto share = budget.take(3 * kMiB, HostUse::loan);
    EXPECT_EQ(budget.bytes_on_loan(), 3 * kMiB);
    EXPECT_NE(refusal_of(2 * kMiB, HostUse::loan), "");
    EXPECT_TRUE(budget.could_ever_lend(2 * kMiB, HostUse::loan));
  }
  EXPECT_EQ(budget.bytes_on_loan(), 0);
  budget.backing_for_program = 7 * kMiB;
  EXPECT_NE(refusal_of(2 * kMiB, HostUse::spill), "");
}

TEST_F(HostBudgetTest, TheFloorHoldsForEveryUse) {
  settings.host_floor = Size::bytes(uint64_t{1} << 50);
  for (const HostUse use : {HostUse::loan, HostUse::spill, HostUse::pager})
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "VRAMGUARD_HOST_FLOOR", refusal_of(kMiB, use));
}

TEST_F(HostBudgetTest, ThreadsNeverPassTheCapTogether) {
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 50; ++i) {
        const auto share = budget.take(3 * kMiB, HostUse::loan);
        EXPECT_LE(budget.bytes_on_loan(), 4 * kMiB);
      }
    });
  }
}

}  // namespace
}  // namespace vramguard
