#include <future>

#include "tests/shim/ladder_fixture.hpp"

namespace vramguard {
namespace {

class FailureReporterTest : public LadderTest {
 protected:
  void fail(uint64_t bytes) {
    const Override allocating(this_thread.allocating_for, &library);
    core.failures.fail(
        {.bytes = bytes, .context = context, .site = &core.accounts.site_of({}, 0, Kind::plain)});
  }

  record::Header& header() { return core.accounts.books().record.header(); }
};

TEST_F(FailureReporterTest, ReportsWhatWasAskedAndWhatWasFree) {
  ASSERT_NE(allocate(192 * kMiB), 0);
  fail(kGiB);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "asked for 1 GiB; 64 MiB of 256 MiB were free", latest_report());
  EXPECT_TRUE(this_thread.forget_out_of_memory(library));
}

TEST_F(FailureReporterTest, NamesADriverCallWhoseNeedIsUnknown) {
  const Override allocating(this_thread.allocating_for, &library);
  core.failures.fail_call({"cuModuleLoad", {}});
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "room for cuModuleLoad", latest_report());
}

TEST_F(FailureReporterTest, LeavesANativesFirstFailureToTheGuard) {
  NativeScope native{.name = "native", .can_run_dry = true, .taken = {{.bytes = kMiB}}};
  const Override running(this_thread.native, &native);
  fail(kGiB);
  fail(2 * kGiB);
  EXPECT_TRUE(native.is_dry);
  EXPECT_EQ(native.shortfall.value_or(Shortfall{}).bytes, kGiB + kMiB);
  EXPECT_EQ(latest_report(), "");
}

TEST_F(FailureReporterTest, LeavesAnArraysFailureToTheGuard) {
  std::optional<Shortfall> shortfall;
  const Override listening(this_thread.array_shortfall, &shortfall);
  fail(kGiB);
  EXPECT_TRUE(shortfall);
  EXPECT_EQ(latest_report(), "");
}

TEST_F(FailureReporterTest, RecordsOnlyErrorsThatEndAContext) {
  core.failures.note_injection(0, stream);
  EXPECT_EQ(header().injected.get(), 1);
  core.failures.note_if_context_lost(kOutOfMemory);
  EXPECT_EQ(header().context_error.get(), 0);
  core.failures.note_if_context_lost(CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(header().context_error.get(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(FailureReporterTest, CountsEveryFailureOfThreadsThatFailAtOnce) {
  const auto fail_often = [&] {
    for (int i = 0; i < 20; ++i) fail(kGiB);
  };
  auto other_thread = std::async(std::launch::async, fail_often);
  fail_often();
  other_thread.get();
  EXPECT_EQ(header().failures.get(), 40);
}

}  // namespace
}  // namespace vramguard
