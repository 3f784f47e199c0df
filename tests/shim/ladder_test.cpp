#include <future>

#include "tests/shim/ladder_fixture.hpp"

namespace vramguard {
namespace {

TEST_F(LadderTest, ReclaimsAPoolWhoseFreeIsStillQueued) {
  keep_pool_memory();
  core.ladder.release(allocate(192 * kMiB, stream), CU_STREAM_LEGACY);
  CUdeviceptr bare = 0;
  EXPECT_EQ(cuMemAlloc(&bare, 128 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(core.reclaimer.free_memory(0).usable(), 256 * kMiB);
  EXPECT_NE(allocate(128 * kMiB), 0);
  EXPECT_EQ(core.stats[Stat::reclaims], 1);
}

TEST_F(LadderTest, LeavesReservesAloneWhenTheyCannotHelp) {
  keep_pool_memory();
  core.ladder.release(allocate(64 * kMiB, stream), stream);
  ASSERT_OK(cuCtxSynchronize());
  EXPECT_EQ(allocate(kGiB), 0);
  EXPECT_EQ(pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 64 * kMiB);
}

TEST_F(LadderTest, ReclaimsTheGraphReserveWithoutBreakingACapture) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CUstream other = nullptr;
  const auto begin = [&] { return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL); };
  ASSERT_OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
  core.ladder.release(allocate(kMiB, other), other);
  ASSERT_OK(core.captures.begin(stream, begin));
  ASSERT_NE(allocate(192 * kMiB, stream), 0);
  EXPECT_EQ(core.faults.requests(), 1);
  ASSERT_OK(cuStreamEndCapture(stream, &graph));
  ASSERT_OK(cuGraphInstantiate(&executable, graph, 0));
  ASSERT_OK(cuGraphUpload(executable, stream));
  cuGraphDestroy(graph);
  cuGraphExecDestroy(executable);

  ASSERT_OK(begin());
  EXPECT_NE(allocate(128 * kMiB, other), 0);
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
  cuGraphDestroy(graph);
}

TEST_F(LadderTest, GivesUpOnADeviceThatNeverDrains) {
  keep_pool_memory();
  core.ladder.release(allocate(192 * kMiB, stream), stream);
  changeable.cuEventQuery = [](CUevent) { return CUDA_ERROR_NOT_READY; };
  changeable.cuEventSynchronize = [](CUevent) -> CUresult { std::abort(); };
  EXPECT_EQ(allocate(128 * kMiB), 0);
}

TEST_F(LadderTest, HoldsNoLockWhileTheDriverWorks) {
  CUdeviceptr address = 0;
  const CUresult status =
      core.ladder.allocate({.bytes = 1, .library = &library}, &address, [&](size_t& /*taken*/) {
        auto other_thread = std::async(std::launch::async, [&] { return allocate(512, stream); });
        return other_thread.get() != 0 ? cuMemAlloc(&address, 1) : CUDA_ERROR_UNKNOWN;
      });
  EXPECT_OK(status);
}

TEST_F(LadderTest, FailsTheNthRequestAloneOrWithAllLaterOnes) {
  const auto outcomes = [&] {
    std::string seen;
    for (int i = 0; i < 4; ++i) seen += allocate(512) != 0 ? '.' : 'x';
    return seen;
  };
  core.faults.arm({2, false});
  EXPECT_EQ(outcomes(), ".x..");
  core.faults.arm({3, true});
  EXPECT_EQ(outcomes(), "..xx");
  core.faults.arm({});
  EXPECT_EQ(outcomes(), "....");
  EXPECT_EQ(core.stats[Stat::loans], 0);
}

TEST_F(LadderTest, AReservationGivesWayToWhatBareWarpWouldHaveGot) {
  NativeScope native{.name = "native"};
  native.reservation.stream = stream;
  std::optional<Shortfall> refusal;
  native.reservation.add(core.ladder.reserve(
      {.bytes = 192 * kMiB, .kind = Kind::pool, .stream = stream, .library = &library, .substitutable = true},
      native, refusal));
  const Override running(this_thread.native, &native);
  const CUdeviceptr scratch = allocate(128 * kMiB, stream);
  ASSERT_NE(scratch, 0);
  core.ladder.release(scratch, stream);
  EXPECT_NE(allocate(192 * kMiB, stream), 0);
  EXPECT_FALSE(refusal || native.shortfall);
}

TEST_F(LadderTest, RecordsTheDeviceOfTheStreamNotOfTheThread) {
  CUcontext second = nullptr;
  ASSERT_OK(cuDevicePrimaryCtxRetain(&second, 1));
  ASSERT_OK(cuCtxSetCurrent(second));
  EXPECT_EQ(core.accounts.table.find(allocate(512)).value_or(Allocation{}).device, 1);
  EXPECT_EQ(core.accounts.table.find(allocate(512, stream)).value_or(Allocation{.device = -1}).device, 0);
  EXPECT_EQ(driver.current_context(), second);
}

TEST_F(LadderTest, ADryRangeIsNobodyElsesToBackWhileItsNativeRuns) {
  const CUdeviceptr address = core.dry_ranges.make(kMiB, 0);
  EXPECT_TRUE(core.dry_ranges.unbacked_ranges_at(address).empty());
  core.dry_ranges.change(address, [](DryRanges::Range& range) { range.is_kept = true; });
  EXPECT_EQ(core.dry_ranges.unbacked_ranges_at(address).size(), 1);
  EXPECT_TRUE(core.dry_ranges.release(address, nullptr));
}

}  // namespace
}  // namespace vramguard
