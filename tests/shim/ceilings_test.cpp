#include "tests/shim/ladder_fixture.hpp"

namespace vramguard {
namespace {

class CeilingsTest : public LadderTest {
 protected:
  CeilingsTest() : LadderTest({.limit = Size::bytes(64 * kMiB)}) {}

  CUresult ask(size_t bytes, AskDriver driver_call) {
    const Request request{.bytes = bytes};
    DriverAttempt attempt{request, &address, driver_call};
    return core.ceilings.allocate(attempt);
  }

  static constexpr auto kGrant = [](size_t& /*taken*/) { return CUDA_SUCCESS; };
  CUdeviceptr address = 0;
};

TEST_F(CeilingsTest, RefusesPastTheLimitWithoutAskingTheDriver) {
  EXPECT_EQ(ask(65 * kMiB, kGrant), kOutOfMemory);
  EXPECT_EQ(core.accounts.table.tally(0).claimed, 0);
  EXPECT_OK(ask(64 * kMiB, kGrant));
}

TEST_F(CeilingsTest, CountsARequestThatIsStillInsideTheDriver) {
  EXPECT_OK(ask(48 * kMiB, [&](size_t& /*taken*/) {
    EXPECT_EQ(ask(32 * kMiB, kGrant), kOutOfMemory);
    return CUDA_SUCCESS;
  }));
}

TEST_F(CeilingsTest, PassesOnTheDriversErrorAndDropsItsClaim) {
  EXPECT_EQ(ask(kMiB, [](size_t& /*taken*/) { return CUDA_ERROR_INVALID_VALUE; }), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(core.accounts.table.tally(0).claimed, 0);
}

TEST_F(CeilingsTest, UndoesAPoolsGrowthPastTheLimit) {
  keep_pool_memory();
  ASSERT_NE(allocate(40 * kMiB), 0);
  const Request request{.bytes = kMiB, .kind = Kind::pool, .stream = stream};  // The pool grows by 32 MiB.
  const auto from_pool = [&](size_t& taken) { return cuMemAllocAsync(&address, taken, stream); };
  DriverAttempt attempt{request, &address, from_pool};
  EXPECT_EQ(core.ceilings.allocate(attempt), kOutOfMemory);
  EXPECT_TRUE(attempt.has_trimmed);
  EXPECT_FALSE(attempt.at_floor);
  EXPECT_EQ(pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
}

TEST_F(CeilingsTest, DoesNotCountHostMemoryAgainstTheLimit) {
  const Request request{.bytes = kGiB, .kind = Kind::pinned, .place = Place::host};
  DriverAttempt attempt{request, &address, kGrant};
  EXPECT_OK(core.ceilings.allocate(attempt));
}

/// The floor is all of the host's memory, so an integrated device has nothing to give.
class FloorTest : public LadderTest {
 protected:
  FloorTest() : LadderTest({.host_floor = Size::parts_per_million(1'000'000)}) {
    changeable.cuDeviceGetAttribute = [](int* value, CUdevice_attribute which, CUdevice /*device*/) {
      *value = which == CU_DEVICE_ATTRIBUTE_INTEGRATED ? 1 : 0;
      return CUDA_SUCCESS;
    };
  }
};

TEST_F(FloorTest, RefusesAnAllocationAndSaysThatTheFloorDid) {
  const Request request{.bytes = kMiB};
  const auto grant = [](size_t& /*taken*/) { return CUDA_SUCCESS; };
  DriverAttempt attempt{request, nullptr, grant};
  EXPECT_EQ(core.ceilings.allocate(attempt), kOutOfMemory);
  EXPECT_TRUE(attempt.at_floor);
}

TEST_F(FloorTest, RefusesAGraphBeforeUploadingIt) {
  changeable.cuGraphUpload = [](CUgraphExec, CUstream) -> CUresult { std::abort(); };
  EXPECT_EQ(core.ceilings.upload_graph({.bytes = 32 * kMiB}, nullptr, stream), Fit::at_floor);
}

}  // namespace
}  // namespace vramguard
