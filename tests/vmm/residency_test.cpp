#include "vmm/engine/residency.hpp"

#include <gtest/gtest.h>

namespace vramguard::vmm {
namespace {

class ResidencyTest : public testing::Test {
 protected:
  void arrive(ExtentId id) {
    Move move = residency.begin_arrival(id);
    move.frame = 100 + id;
    residency.mark_queued(move, Tier::device, 1);
    residency.end_arrival(move, true);
  }

  Residency residency{[](ExtentId id) { return AddressRange{id * id, id + 1}; }};
  const HostSlot slot{4096};
};

TEST_F(ResidencyTest, AnExtentGoesRoundTheTiers) {
  arrive(3);
  EXPECT_EQ(residency[3].range.address, 9);
  EXPECT_EQ(residency[3].frame, 103);

  const Move departure = residency.begin_departure(3, slot);
  EXPECT_EQ(residency.parked(), 1);
  residency.mark_queued(departure, Tier::host, 2);
  EXPECT_FALSE(residency[3].is_settled());
  EXPECT_EQ(std::tuple(residency.resident(), residency.leaving(), residency.parked()), std::tuple(1, 1, 1));
  residency.end_departure(departure, true);
  EXPECT_EQ(std::tuple(residency.resident(), residency.leaving(), residency.parked()), std::tuple(0, 0, 1));
  EXPECT_EQ(residency[3].slot.address, slot.address);
  EXPECT_EQ(residency[3].frame, 0);

  residency.end_work(residency.begin_work(3), Tier::store);
  EXPECT_EQ(residency.in(Tier::store).size(), 1);
  residency.end_work(residency.begin_work(3), Tier::nowhere);
  EXPECT_EQ(residency.entries(), 0);
}

TEST_F(ResidencyTest, AFailedMoveLeavesTheExtentWhereItWas) {
  residency.end_arrival(residency.begin_arrival(1), false);
  EXPECT_EQ(residency.entries() + residency.resident(), 0);
  arrive(1);
  residency.end_departure(residency.begin_departure(1, slot), false);
  EXPECT_EQ(residency[1].tier, Tier::device);
  EXPECT_EQ(residency[1].frame, 101);
  EXPECT_EQ(residency.leaving() + residency.parked(), 0);
}

TEST_F(ResidencyTest, AQueuedDepartureCanBeCalledOff) {
  arrive(1);
  residency.mark_queued(residency.begin_departure(1, slot), Tier::host, 2);
  EXPECT_TRUE(residency.keep_on_device(1));
  EXPECT_TRUE(residency[1].is_settled());
  EXPECT_EQ(residency[1].frame, 101);
  EXPECT_EQ(residency.leaving() + residency.parked(), 0);
  EXPECT_FALSE(residency.keep_on_device(2));
}

TEST_F(ResidencyTest, TheColdestComesFirst) {
  for (const ExtentId id : {5U, 1U, 3U}) arrive(id);
  residency.keep_on_device(5);
  EXPECT_EQ(residency.in(Tier::device).begin()->second, 1);
  EXPECT_EQ(residency.count_in(Tier::device, 2, 6), 2);
}

TEST_F(ResidencyTest, PinsAreCountedAndKeepAnEntry) {
  residency.pin(7);
  residency.pin(7);
  residency.unpin(7);
  EXPECT_EQ(residency.pinned(), 1);
  EXPECT_EQ(residency.next(0), 7);
  residency.unpin(7);
  EXPECT_EQ(residency.next(0), kNoMoreExtents);
}

TEST_F(ResidencyTest, NobodyWaitsForProgressThatCannotCome) {
  auto lock = residency.lock();
  EXPECT_FALSE(residency.wait_for_progress(lock));
}

}  // namespace
}  // namespace vramguard::vmm
