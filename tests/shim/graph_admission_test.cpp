#include "tests/shim/ladder_fixture.hpp"

namespace vramguard {
namespace {

class GraphAdmissionTest : public LadderTest {
 protected:
  explicit GraphAdmissionTest(Settings chosen = {}) : LadderTest(std::move(chosen)) {}

  /// Makes a graph with one allocation, which outlives a launch.
  void instantiate(size_t bytes) {
    CUgraph graph = nullptr;
    ASSERT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    ASSERT_OK(cuMemAllocAsync(&buffer, bytes, stream));
    ASSERT_OK(cuStreamEndCapture(stream, &graph));
    ASSERT_OK(cuGraphInstantiate(&executable, graph, 0));
    core.graph_admission.note_instantiated({}, executable, graph);
    cuGraphDestroy(graph);
  }

  CUresult admit(GraphAdmission::Use use = GraphAdmission::Use::launch) {
    return core.graph_admission.admit({"cuGraphLaunch", {}}, executable, stream, use, [&] {
      ++driver_calls;
      return (use == GraphAdmission::Use::launch ? cuGraphLaunch : cuGraphUpload)(executable, stream);
    });
  }

  void TearDown() override {
    cuGraphExecDestroy(executable);
    LadderTest::TearDown();
  }

  const Override<const Library*> allocating{this_thread.allocating_for, &library};
  CUgraphExec executable = nullptr;
  CUdeviceptr buffer = 0;
  int driver_calls = 0;
};

TEST_F(GraphAdmissionTest, EntersAGraphsBuffersAtItsLaunchAndNotAtItsUpload) {
  instantiate(64 * kMiB);
  EXPECT_EQ(core.accounts.graphs.largest_footprint(), 64 * kMiB);
  EXPECT_OK(admit(GraphAdmission::Use::upload));
  EXPECT_FALSE(core.accounts.table.find(buffer));
  EXPECT_OK(admit());
  EXPECT_TRUE(core.accounts.table.find(buffer));
}

TEST_F(GraphAdmissionTest, RefusesBeforeTheDriverSeesTheGraphAndAdmitsItOnceThereIsRoom) {
  instantiate(128 * kMiB);
  const CUdeviceptr in_the_way = allocate(192 * kMiB);
  EXPECT_EQ(admit(), kOutOfMemory);
  EXPECT_EQ(driver_calls, 0);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "128 MiB for cuGraphLaunch", latest_report());
  core.ladder.release(in_the_way, nullptr);
  EXPECT_OK(admit());
}

TEST_F(GraphAdmissionTest, ReclaimsAnIdlePoolToMakeRoom) {
  keep_pool_memory();
  core.ladder.release(allocate(192 * kMiB, stream), stream);
  instantiate(128 * kMiB);
  EXPECT_OK(admit());
  EXPECT_EQ(driver_calls, 1);
  EXPECT_EQ(core.stats[Stat::reclaims], 1);
}

TEST_F(GraphAdmissionTest, InjectsAFailureAtTheSiteThatInstantiatedTheGraph) {
  instantiate(kMiB);
  core.faults.arm({.site = core.accounts.graphs.find(executable)->front().site->figures->id});
  EXPECT_EQ(admit(), kOutOfMemory);
  EXPECT_EQ(driver_calls, 0);
  EXPECT_OK(admit());
}

class LimitedGraphAdmissionTest : public GraphAdmissionTest {
 protected:
  LimitedGraphAdmissionTest() : GraphAdmissionTest({.limit = Size::bytes(64 * kMiB)}) {}
};

TEST_F(LimitedGraphAdmissionTest, RefusesAGraphThatFitsTheDeviceButNotTheLimit) {
  instantiate(128 * kMiB);
  EXPECT_EQ(admit(), kOutOfMemory);
  EXPECT_EQ(core.accounts.held(0).graph_reserve, 0);
}

}  // namespace
}  // namespace vramguard
