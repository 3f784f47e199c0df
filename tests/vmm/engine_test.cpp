// The mover and the tiers, driven by hand, with extents of two sizes that lie on no grid.
#include <gtest/gtest.h>

#include <filesystem>

#include "tests/vmm/faults.hpp"
#include "tests/vmm/pages.hpp"
#include "vmm/engine/store_tier.hpp"

namespace vramguard::vmm {
namespace {

size_t count_threads() {
  return static_cast<size_t>(std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task")));
}

class EngineTest : public testing::Test {
 protected:
  static constexpr std::array<AddressRange, 3> kLayout{
      {{0, 4 * kMiB}, {4 * kMiB, 2 * kMiB}, {10 * kMiB, 4 * kMiB}}};

  explicit EngineTest(bool maps_evicted = false)
      : engine(driver, frames, budget, {0, 4 * kMiB, 3, maps_evicted}, {maps_evicted, 0, &store},
               [this](ExtentId id) { return range_of(id); }) {
    Patterns::must(cuMemAddressReserve(&base, 16 * kMiB, 0, 0, 0));
    for (CUstream* stream : {&streams.in, &streams.out, &streams.users})
      Patterns::must(cuStreamCreate(stream, CU_STREAM_DEFAULT));
    while (!engine.arena.grow(1, HostUse::pager).failed()) continue;
  }

  AddressRange range_of(ExtentId id) const { return {base + kLayout.at(id).address, kLayout.at(id).bytes}; }

  Status move(Direction direction, std::initializer_list<ExtentId> ids, bool is_dead = false) {
    const auto ticket = std::make_shared<Ticket>(streams);
    auto lock = residency.lock();
    Batch batch;
    for (const ExtentId id : ids) {
      const bool needs_slot = direction == Direction::out || residency[id].tier == Tier::store;
      const HostSlot slot = needs_slot ? engine.arena.take().value_or(HostSlot{}) : HostSlot{};
      batch.push_back(direction == Direction::in ? residency.begin_arrival(id, slot)
                                                 : residency.begin_departure(id, slot));
      batch.back().is_dead = is_dead;
    }
    const Status queued = direction == Direction::in ? engine.mover.bring_in(lock, batch, ticket)
                                                     : engine.mover.send_out(lock, batch, ticket);
    residency.wait(lock, [&] { return ticket->jobs == 0; });
    return queued.failed() ? queued : ticket->status;
  }

  void write(ExtentId id) {
    patterns.write(range_of(id).address, range_of(id).bytes, key_of(id, 1), streams.users);
  }

  bool is_right(ExtentId id) {
    patterns.check(range_of(id).address, range_of(id).bytes, key_of(id, 1), streams.users);
    return patterns.wrong_words() == 0;
  }

  const Patterns patterns;
  const Driver driver = faulty_driver();
  const Settings settings{.host_floor = Size::bytes(0)};
  HostBudget budget{settings};
  FaultyStore store;
  Frames frames{driver, 0};
  Engine engine;
  Residency& residency = engine.residency;
  CUdeviceptr base = 0;
  Streams streams{patterns.context};
};

TEST_F(EngineTest, ExtentsOfAnySizeAndPlaceGoOutAndComeBack) {
  ASSERT_EQ(move(Direction::in, {0, 1, 2}).message, "");
  for (const ExtentId id : {0U, 1U, 2U}) write(id);
  ASSERT_EQ(move(Direction::out, {0, 1, 2}).message, "");
  EXPECT_EQ(engine.arena.free_slots(), 0);
  ASSERT_EQ(move(Direction::in, {2, 0, 1}).message, "");
  EXPECT_TRUE(is_right(0) && is_right(1) && is_right(2));
  EXPECT_EQ(engine.mover.bytes_copied, 20 * kMiB);
  EXPECT_EQ(engine.arena.free_slots(), 3);
}

TEST_F(EngineTest, WhatIsDeadMovesWithNoCopyAndNoThread) {
  const size_t threads = count_threads();
  ASSERT_FALSE(move(Direction::in, {0}, true).failed() || move(Direction::out, {0}, true).failed());
  EXPECT_EQ(engine.mover.bytes_copied, 0);
  EXPECT_EQ(count_threads(), threads);
  ASSERT_FALSE(move(Direction::in, {0}).failed());
  EXPECT_GT(count_threads(), threads);
}

TEST_F(EngineTest, ACallerThatCompletesItsJobsGetsNoThread) {
  const size_t threads = count_threads();
  Mover mover(driver, residency, frames, engine.arena, {.caller_completes = true});
  auto lock = residency.lock();
  ASSERT_FALSE(
      mover.bring_in(lock, {residency.begin_arrival(0)}, std::make_shared<Ticket>(streams)).failed());
  EXPECT_FALSE(residency[0].is_settled());
  EXPECT_FALSE(mover.wait_for_jobs(lock).failed());
  EXPECT_TRUE(residency[0].is_settled());
  EXPECT_EQ(count_threads(), threads);
}

TEST_F(EngineTest, ARecycledFrameServesTheNextExtentOfItsSize) {
  ASSERT_FALSE(move(Direction::in, {0}).failed());
  frames.recycle(true);
  ASSERT_FALSE(move(Direction::out, {0}).failed());
  faults.arm("cuMemCreate", 0);
  EXPECT_EQ(move(Direction::in, {2}).message, "");
  EXPECT_NE(move(Direction::in, {1}).message, "");
}

TEST_F(EngineTest, TheColdestGoesOnToTheStoreAndComesBack) {
  std::vector<size_t> none;
  ASSERT_FALSE(store.open(4 * kMiB, none).failed() || move(Direction::in, {0, 2}).failed());
  write(2);
  ASSERT_FALSE(move(Direction::out, {2, 0}).failed());
  {
    auto lock = residency.lock();
    EXPECT_EQ(StoreTier(driver, engine, store).take_coldest(lock, 1).value_or(Status{{}, "none"}).message,
              "");
    EXPECT_EQ(residency[2].tier, Tier::store);
    EXPECT_EQ(residency[0].tier, Tier::host);
  }
  ASSERT_FALSE(move(Direction::in, {2}).failed());
  EXPECT_TRUE(is_right(2));
}

TEST_F(EngineTest, TheArenaKeepsItsBoundAndReleasesOnlyFreeBlocks) {
  EXPECT_EQ(engine.arena.grow(1, HostUse::pager).code, CUDA_ERROR_OUT_OF_MEMORY);
  ASSERT_FALSE(move(Direction::in, {0}).failed() || move(Direction::out, {0}).failed());
  engine.arena.trim();
  EXPECT_EQ(engine.arena.slots(), 1);
}

class InPlaceEngineTest : public EngineTest {
 protected:
  InPlaceEngineTest() : EngineTest(true) {}
};

TEST_F(InPlaceEngineTest, AnExtentStaysMappedAndRightWhicheverCallFails) {
  ASSERT_FALSE(move(Direction::in, {0}).failed());
  write(0);
  for (const Direction direction : {Direction::out, Direction::in}) {
    for (const char* name : {"cuMemUnmap", "cuMemMap", "cuMemSetAccess", "cuMemcpyAsync", "cuEventRecord",
                             "cuEventSynchronize"}) {
      SCOPED_TRACE(name);
      faults.arm(name, 0);
      const bool has_failed = move(direction, {0}).failed();
      faults.arm("", 0);
      ASSERT_TRUE(is_right(0));
      ASSERT_TRUE(has_failed ||
                  !move(direction == Direction::in ? Direction::out : Direction::in, {0}).failed());
      EXPECT_EQ(engine.arena.free_slots(), direction == Direction::out ? 3 : 2);
    }
    ASSERT_FALSE(move(direction, {0}).failed());
  }
}

}  // namespace
}  // namespace vramguard::vmm
