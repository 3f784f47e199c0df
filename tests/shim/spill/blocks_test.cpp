#include "shim/spill/blocks.hpp"

#include <gtest/gtest.h>

namespace vramguard::spill {
namespace {

class BlocksTest : public testing::Test {
 protected:
  static constexpr CUdeviceptr kBase = 64 * kExtent;

  Block make(size_t bytes, bool may_pass = false, GraphEnd graph = nullptr) {
    const Block block =
        blocks
            .reserve({.bytes = bytes, .graph = std::move(graph)}, [&](const ReuseFence&) { return may_pass; })
            ->block;
    blocks.commit(block);
    return block;
  }

  Blocks blocks{kBase, 8 * kExtent};
};

TEST_F(BlocksTest, AnExtentIsDeadOnceItsLastBlockIsFreed) {
  const Block first = make(kExtent / 2);
  const Block second = make(kExtent - kMiB);
  EXPECT_EQ(blocks.extents_of(second).count, 2);
  blocks.free(second.address, nullptr, {});
  EXPECT_TRUE(!blocks.is_dead(0) && blocks.is_dead(1));
  EXPECT_FALSE(blocks.free(first.address + 512, nullptr, {}));
  EXPECT_TRUE(blocks.free(first.address, nullptr, {}));
  blocks.settle();
  EXPECT_TRUE(blocks.is_dead(0) && blocks.is_unused(0));
}

TEST_F(BlocksTest, FencedAddressesServeOnlyWhoMayPass) {
  const Block freed = make(kExtent);
  blocks.free(freed.address, std::make_shared<Fence>(), {});
  blocks.settle();
  EXPECT_TRUE(blocks.is_dead(0) && !blocks.is_unused(0));
  EXPECT_NE(make(kExtent).address, freed.address);
  EXPECT_EQ(make(kExtent, true).address, freed.address);
}

TEST_F(BlocksTest, AGraphsBlockKeepsItsDataUntilTheGraphEnds) {
  const auto end = std::make_shared<std::atomic<bool>>(false);
  blocks.free(make(kExtent, false, end).address, nullptr, {});
  blocks.settle();
  EXPECT_FALSE(blocks.is_dead(0));
  end->store(true);
  blocks.settle();
  EXPECT_TRUE(blocks.is_dead(0) && blocks.is_unused(0));
}

TEST_F(BlocksTest, ABlockAtTheAddressesOfAnEndedGraphStaysLive) {
  const auto end = std::make_shared<std::atomic<bool>>(false);
  const Block graphs = make(kExtent, false, end);
  blocks.free(graphs.address, nullptr, {});
  end->store(true);
  ASSERT_EQ(make(kExtent).address, graphs.address);
  blocks.settle();
  EXPECT_EQ(blocks.contents.live_bytes(0), kExtent);
}

TEST_F(BlocksTest, AFreedTensorIsLiveForAsLongAsWorkGoesOnUsingIt) {
  const auto any = [](const ReuseFence&) { return true; };
  const Block segment = blocks.reserve({.bytes = kExtent, .tensors = TensorsInside::expected}, any)->block;
  blocks.commit(segment);
  blocks.note_tensor(segment.address, kMiB, true);
  blocks.note_tensor(segment.address, -int64_t{kMiB}, true);
  for (int launch = 0; launch < 5; ++launch) {
    blocks.contents.work_was_queued();
    std::jthread([&] { blocks.contents.work_was_queued(); }).join();
    ASSERT_TRUE(blocks.reach_from(segment.address));
    blocks.contents.work_was_queued();
  }
  EXPECT_EQ(blocks.contents.live_bytes(0), kMiB);
  for (int launch = 0; launch < 2; ++launch) blocks.contents.work_was_queued();
  EXPECT_TRUE(blocks.is_dead(0));
}

TEST_F(BlocksTest, AReservationIsNeitherLiveNorUnused) {
  const auto any = [](const ReuseFence&) { return true; };
  const auto reservation = blocks.reserve({.bytes = kExtent}, any);
  EXPECT_TRUE(blocks.is_dead(0) && !blocks.is_unused(0));
  EXPECT_EQ(blocks.at(kBase), nullptr);
  EXPECT_TRUE(blocks.reserve({.bytes = 8 * kExtent}, any).failed());
  blocks.cancel(*reservation);
  EXPECT_FALSE(blocks.reserve({.bytes = 8 * kExtent}, any).failed());
}

TEST_F(BlocksTest, APointerReachesToTheEndOfItsBlock) {
  const Block block = make(3 * kExtent);
  EXPECT_EQ(blocks.reach_from(block.address + kExtent).value_or(vmm::Reach{}).count, 2);
  EXPECT_EQ(blocks.reach_from(block.address, 1).value_or(vmm::Reach{}).count, 1);
  EXPECT_FALSE(blocks.reach_from(block.address + 3 * kExtent));
}

}  // namespace
}  // namespace vramguard::spill
