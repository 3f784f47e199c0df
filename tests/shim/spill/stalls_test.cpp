#include "tests/shim/ladder_fixture.hpp"

namespace vramguard::spill {
namespace {

class StallsTest : public LadderTest {
 protected:
  bool stalls_once() {
    return stall([](const Gate::Closure&) {});
  }

  bool stall(Stalls::Moves moves) { return stalls.run(moves) == Stalls::Outcome::done; }

  Stalls stalls{core.captures, core.fences, [] {}, [] { return true; }};
};

TEST_F(StallsTest, MovesFindTheDeviceIdleAndNobodyInside) {
  int unguarded = 0;  // ThreadSanitizer sees any two that overlap.
  const CUdeviceptr word = new_buffer();
  CUstream busy = new_stream();
  const auto move = [&](const Gate::Closure&) {
    EXPECT_OK(cuStreamQuery(busy));
    ++unguarded;
  };
  {
    const std::jthread worker([&] {
      cuCtxSetCurrent(context);
      for (uint64_t i = 0; i < 200; ++i) {
        const Gate::Pass pass(stalls.gate);
        EXPECT_OK(store(word, i, busy));
        ++unguarded;
      }
    });
    const std::jthread other([&] {
      for (int i = 0; i < 20; ++i) EXPECT_TRUE(stall(move));
    });
    for (int i = 0; i < 20; ++i) EXPECT_TRUE(stall(move));
  }
  EXPECT_EQ(unguarded, 240);
}

TEST_F(StallsTest, APassFromTheClosureKeepsTheNextStallOut) {
  std::optional<Gate::Pass> pass;
  ASSERT_TRUE(stall([&](const Gate::Closure& closure) { pass.emplace(closure); }));
  EXPECT_FALSE(stalls_once());
  EXPECT_GT(stalls.seconds_lost(), 0);
  pass.reset();
  EXPECT_TRUE(stalls_once());
}

TEST_F(StallsTest, NoneBeginsDuringACaptureOrOnceForbidden) {
  ASSERT_OK(core.captures.begin(stream, [] { return CUDA_SUCCESS; }));
  EXPECT_FALSE(stalls_once());
  core.captures.end(stream);
  EXPECT_TRUE(stalls_once());
  EXPECT_TRUE(stalls.forbid());
  EXPECT_FALSE(stalls.forbid() || stalls_once());
}

}  // namespace
}  // namespace vramguard::spill
