#include "shim/spill/heap.hpp"

#include <gtest/gtest.h>

namespace vramguard::spill {
namespace {

const auto kAny = [](int& /*fence*/) { return true; };
const auto kNone = [](int& /*fence*/) { return false; };

TEST(Heap, GivesTheLowestAlignedGapThatIsLargeEnough) {
  Heap<int> heap(100);
  heap.take(0, 100);
  heap.give({3, 8, nullptr});
  heap.give({21, 30, nullptr});
  EXPECT_EQ(heap.find(8, 1, kAny), 3);
  EXPECT_EQ(heap.find(8, 4, kAny), 24);
  EXPECT_EQ(heap.find(31, 1, kAny), std::nullopt);
}

TEST(Heap, AFencedGapServesOnlyWhoMayHaveItAndPassesItsFenceOn) {
  Heap<int> heap(100);
  heap.take(10, 10);
  heap.give({10, 10, std::make_shared<int>(7)});
  EXPECT_EQ(heap.find(15, 1, kNone), 20);
  ASSERT_EQ(heap.find(15, 1, kAny), 0);
  const auto gaps = heap.take(0, 15);
  ASSERT_EQ(gaps.size(), 2);
  EXPECT_EQ(*gaps[1].fence, 7);
  EXPECT_EQ(heap.find(5, 1, kNone), 20);
  heap.settle(kNone);
  EXPECT_FALSE(heap.is_clear(15, 85));
  heap.settle(kAny);
  EXPECT_TRUE(heap.is_clear(15, 85));
  EXPECT_FALSE(heap.is_clear(14, 2));
}

}  // namespace
}  // namespace vramguard::spill
