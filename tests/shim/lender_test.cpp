#include "tests/shim/ladder_fixture.hpp"

namespace vramguard {
namespace {

class LenderTest : public LadderTest {
 protected:
  static CUstream unordered_stream() {
    CUstream made = nullptr;
    EXPECT_OK(cuStreamCreate(&made, CU_STREAM_NON_BLOCKING));
    return made;
  }

  /// The simulated driver runs one piece of work for each query, so this much outlasts a few of them.
  void keep_busy(CUdeviceptr address, CUstream on) {
    for (uint64_t i = 0; i < 50; ++i) ASSERT_OK(store(address, i, on));
  }

  void expect_held_until_the_device_is_done() {
    for (int i = 0; i < 5; ++i) core.lender.collect();
    EXPECT_GT(core.lender.bytes_on_loan(), 0);
    EXPECT_OK(cuCtxSynchronize());
    for (int i = 0; i < 5; ++i) core.lender.collect();
    EXPECT_EQ(core.lender.bytes_on_loan(), 0);
  }
};

TEST_F(LenderTest, WaitsForTheAllocatingStream) {
  CUstream allocating = unordered_stream();
  const CUdeviceptr loan = borrow(kMiB, allocating);
  keep_busy(loan, allocating);
  core.ladder.release(loan, CU_STREAM_LEGACY);
  expect_held_until_the_device_is_done();
}

TEST_F(LenderTest, WaitsForTheFreeingStream) {
  CUstream freeing = unordered_stream();
  const CUdeviceptr loan = borrow(kMiB, stream);
  keep_busy(loan, freeing);
  core.ladder.release(loan, freeing);
  expect_held_until_the_device_is_done();
}

TEST_F(LenderTest, WaitsForAStreamThatIsGone) {
  CUstream allocating = unordered_stream();
  const CUdeviceptr loan = borrow(kMiB, allocating);
  keep_busy(loan, allocating);
  core.lender.before_stream_ends(allocating);
  ASSERT_OK(cuStreamDestroy(allocating));
  core.ladder.release(loan, CU_STREAM_LEGACY);
  expect_held_until_the_device_is_done();
}

TEST_F(LenderTest, StaysOffTheLegacyStreamDuringACapture) {
  const CUdeviceptr loan = borrow(kMiB, stream);
  ASSERT_OK(core.captures.begin(stream,
                                [&] { return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL); }));
  core.ladder.release(loan, CU_STREAM_LEGACY);
  CUgraph graph = nullptr;
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
  cuGraphDestroy(graph);
  EXPECT_GT(core.lender.bytes_on_loan(), 0);
  core.captures.end(stream);
  for (int i = 0; i < 5; ++i) core.lender.collect();
  EXPECT_EQ(core.lender.bytes_on_loan(), 0);
}

TEST_F(LenderTest, APlainFreeDuringACaptureLeavesItAloneAndStillOutwaitsEveryStream) {
  const CUdeviceptr signal = new_buffer();
  const CUdeviceptr loan = borrow(kMiB, nullptr);
  CUstream waiting = unordered_stream();
  ASSERT_OK(cuStreamWaitValue32(waiting, signal, 1, 0));
  ASSERT_OK(store(loan, 1, waiting));
  ASSERT_OK(core.captures.begin(
      stream, [&] { return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED); }));
  core.ladder.release(loan, nullptr);
  CUgraph graph = nullptr;
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
  cuGraphDestroy(graph);
  core.captures.end(stream);
  for (int i = 0; i < 5; ++i) core.lender.collect();
  EXPECT_GT(core.lender.bytes_on_loan(), 0);
  ASSERT_OK(cuStreamWriteValue32(unordered_stream(), signal, 1, 0));
  EXPECT_OK(cuCtxSynchronize());
  for (int i = 0; i < 5; ++i) core.lender.collect();
  EXPECT_EQ(core.lender.bytes_on_loan(), 0);
}

TEST_F(LenderTest, WaitsForReturnsBeforeItRefuses) {
  const CUdeviceptr first = borrow(6 * kMiB, stream);
  EXPECT_EQ(borrow(6 * kMiB, stream), 0);
  keep_busy(first, stream);
  core.ladder.release(first, stream);
  EXPECT_NE(borrow(6 * kMiB, stream), 0);
  EXPECT_OK(cuCtxSynchronize());
}

TEST_F(LenderTest, SmallLoansShareABlock) {
  const CUdeviceptr first = borrow(4, stream);
  for (int i = 0; i < 100; ++i) EXPECT_GE(borrow(4, stream), first + 512);
  EXPECT_EQ(core.lender.bytes_on_loan(), 2 * kMiB);
}

TEST_F(LenderTest, ForgetsTheEventsOfAContextThatIsGone) {
  const CUdeviceptr loan = borrow(kMiB, stream);
  keep_busy(loan, stream);
  core.ladder.release(loan, stream);
  core.fences.while_context_may_end(context, [&] {
    EXPECT_OK(cuDevicePrimaryCtxReset(0));
    core.lender.context_has_ended(context);
    return true;
  });
  changeable.cuEventQuery = changeable.cuEventDestroy = [](CUevent) -> CUresult { std::abort(); };
  core.lender.collect();
  EXPECT_EQ(core.lender.bytes_on_loan(), 0);
}

}  // namespace
}  // namespace vramguard
