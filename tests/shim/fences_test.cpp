#include "tests/shim/ladder_fixture.hpp"

namespace vramguard {
namespace {

class FencesTest : public LadderTest {
 protected:
  /// A stream whose work waits for `let_go`.
  CUstream blocked_stream() {
    if (signal == 0) signal = new_buffer();
    CUstream blocked = new_stream();
    EXPECT_OK(cuStreamWaitValue32(blocked, signal, 1, 0));
    return blocked;
  }

  void let_go() const {
    EXPECT_OK(cuStreamWriteValue32(new_stream(), signal, 1, 0));
    EXPECT_OK(cuCtxSynchronize());
  }

  bool passes(const FenceRef& fence) {
    for (int i = 0; i < 5; ++i) core.fences.poll();
    return fence->has_passed();
  }

  CUdeviceptr signal = 0;
};

TEST_F(FencesTest, AStreamsFenceWaitsForThatStreamAlone) {
  const FenceRef blocked = core.fences.after(blocked_stream());
  const FenceRef everything = core.fences.after_all_work();
  EXPECT_TRUE(passes(core.fences.after(new_stream())));
  EXPECT_FALSE(passes(blocked) || passes(everything));
  let_go();
  EXPECT_TRUE(passes(blocked) && passes(everything));
}

TEST_F(FencesTest, ACaptureSurvivesAndDelaysWhatWouldBreakIt) {
  ASSERT_OK(core.captures.begin(stream,
                                [&] { return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL); }));
  const std::array fences{core.fences.after(CU_STREAM_LEGACY), core.fences.after(stream),
                          core.fences.after_all_work()};
  for (const FenceRef& fence : fences) EXPECT_FALSE(passes(fence));
  CUgraph graph = nullptr;
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
  cuGraphDestroy(graph);
  core.captures.end(stream);
  for (const FenceRef& fence : fences) EXPECT_TRUE(passes(fence));
}

TEST_F(FencesTest, WithNoRoomForAnEventOnlyAnIdleStreamPasses) {
  CUstream blocked = blocked_stream();
  changeable.cuEventCreate = [](CUevent*, unsigned) { return CUDA_ERROR_OUT_OF_MEMORY; };
  EXPECT_TRUE(passes(core.fences.after(new_stream())));
  const FenceRef fence = core.fences.after(blocked);
  EXPECT_FALSE(passes(fence));
  EXPECT_TRUE(fence->is_stuck());
  changeable.cuEventCreate = driver.cuEventCreate;
  EXPECT_FALSE(passes(fence) || fence->is_stuck());
  let_go();
  EXPECT_TRUE(passes(fence));
}

TEST_F(FencesTest, OneThatIsStuckCanBeWaitedFor) {
  changeable.cuEventCreate = [](CUevent*, unsigned) { return CUDA_ERROR_OUT_OF_MEMORY; };
  const FenceRef fence = core.fences.after_all_work();
  EXPECT_FALSE(passes(fence));
  core.fences.poll(true);
  EXPECT_TRUE(fence->has_passed());
}

TEST_F(FencesTest, DuringACaptureNothingIsRecordedOnAnothersStream) {
  ASSERT_OK(core.captures.begin(stream, [] { return CUDA_SUCCESS; }));
  EXPECT_TRUE(passes(core.fences.after(new_stream())));
  EXPECT_FALSE(passes(core.fences.after(new_stream(), false)));
}

TEST_F(FencesTest, AContextThatLivesOnKeepsItsFences) {
  const FenceRef fence = core.fences.after(blocked_stream());
  EXPECT_FALSE(core.fences.while_context_may_end(context, [&] { return core.fences.unless_paused([] {}); }));
  EXPECT_FALSE(passes(fence));
  let_go();
  EXPECT_TRUE(passes(fence));
}

TEST_F(FencesTest, TheEventsOfAContextThatIsGoneAreNotTouched) {
  const FenceRef fence = core.fences.after(stream);
  changeable.cuEventQuery = changeable.cuEventDestroy = [](CUevent) -> CUresult { std::abort(); };
  core.fences.while_context_may_end(context, [] { return cuDevicePrimaryCtxReset(0) == CUDA_SUCCESS; });
  EXPECT_TRUE(passes(fence));
}

}  // namespace
}  // namespace vramguard
