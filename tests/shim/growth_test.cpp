#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <set>

#include "common/sizes.hpp"
#include "shim/accounts/tensors.hpp"

namespace vramguard {
namespace {

/// A loop of one step a second. Each step makes and frees ten buffers, and one site may keep more.
class TrendTest : public testing::Test {
 protected:
  void step(uint64_t bytes, uint64_t buffers = 1) {
    now.unix_us += 1'000'000;
    now.clock += 10;
    now.frees += 10;
    if (bytes == 0) return;
    now.bytes += bytes;
    now.demand += bytes;
    now.count += buffers;
    if (trend.add(now)) shown = trend.describe(device);
  }

  void steps(int count, uint64_t bytes, uint64_t buffers = 1) {
    for (int i = 0; i < count; ++i) step(bytes, buffers);
  }

  bool is_named() const { return shown.is_current(now.clock, now.unix_us / 1000); }

  record::Trend trend;
  record::Trend::Rise now{.demand = kGiB};
  record::DeviceDemand device{.room_bytes = {4 * kGiB}};
  record::GrowthBlock shown{};
};

TEST_F(TrendTest, GivesTheRateAndTheTimeLeft) {
  steps(31, kMiB);
  EXPECT_FALSE(is_named());
  steps(993, kMiB);
  ASSERT_TRUE(is_named());
  EXPECT_EQ(shown.bytes_per_step, kMiB);
  EXPECT_EQ(shown.bytes_per_second, kMiB);
  EXPECT_EQ(shown.full_at_unix_ms - shown.unix_ms, 2048'000);
}

TEST_F(TrendTest, TheDeviceIsFullWhenAStepsPeakMeetsTheRoom) {
  device.peak_clock.set(1000);
  device.peak_bytes.set(4 * kGiB - 50 * kMiB);
  steps(100, kMiB);
  EXPECT_EQ(shown.full_at_unix_ms - shown.unix_ms, 50'000);
}

TEST_F(TrendTest, LapsesOnceTheStepsGoOnWithoutIt) {
  steps(60, kMiB);
  steps(8, 0);
  EXPECT_TRUE(is_named());
  step(0);
  EXPECT_FALSE(is_named());
}

TEST_F(TrendTest, LapsesWhenTheProgramStopsAllocating) {
  steps(60, kMiB);
  now.unix_us += 60'000'000;
  EXPECT_FALSE(is_named());
}

TEST_F(TrendTest, ACacheOfRandomShapesIsNotNamed) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same shapes in each run
  std::set<uint64_t> shapes;
  for (int i = 0; i < 400; ++i) {
    step(shapes.insert(random() % 60).second ? kMiB : 0);
    ASSERT_FALSE(i > 150 && is_named()) << i;
  }
}

TEST_F(TrendTest, ALeakAtEachEpochIsNamed) {
  for (int epoch = 0; epoch < 40; ++epoch) {
    step(kMiB);
    steps(500, 0);
  }
  EXPECT_TRUE(is_named());
}

TEST_F(TrendTest, AFewBytesAreNotWorthAWarning) {
  steps(1000, 512);
  EXPECT_FALSE(is_named());
}

TEST_F(TrendTest, OneBufferThatDriftsIsNotNamedUntilItSwells) {
  step(200 * kMiB);
  steps(100, kMiB / 4, 0);
  EXPECT_FALSE(is_named());
  steps(3000, kMiB / 4, 0);
  EXPECT_TRUE(is_named());
}

/// The parts that follow PyTorch's tensors, with a cache of ample size.
struct TensorWatch {
  TensorWatch() {
    tensors.note_allocator(allocator);
    tensors.note_change(0, 0, nullptr);
    demand.count_bytes(0, 64 * kGiB, Demand::Use::pytorch_cache);
  }

  [[gnu::noinline]] void make(uintptr_t block, uint64_t bytes) {
    tensors.note_change(0, in_use + bytes, reinterpret_cast<const void*>(block));
    in_use += bytes;
  }

  void drop(uintptr_t block, uint64_t bytes) {
    tensors.note_change(0, in_use -= bytes, reinterpret_cast<const void*>(block));
  }

  std::vector<uint64_t> growing_bytes() const {
    std::vector<uint64_t> bytes;
    for (const LiveFigures::GrowingSite& site : live->growing) {
      if (site.growth.is_current(demand.clock(), site.growth.unix_ms)) bytes.push_back(site.growth.bytes);
    }
    return bytes;
  }

  const Log log{LogLevel::off, ""};
  const StackReaders readers;
  const Library allocator{"libc10_cuda.so"};
  record::Writer record{{}, log};
  Sites sites{readers, record, [](const Library& /*unused*/) {}};
  LivePage live{0, true, {}};
  Demand demand{record, *live};
  Growth growth{demand, record, *live};
  Tensors tensors{demand, growth, sites, record};
  uint64_t in_use = 0;
};

TEST(Tensors, ALeakThatBeginsDuringARestIsFound) {
  const auto watch = std::make_unique<TensorWatch>();
  constexpr uintptr_t kScratch = 1;
  for (uintptr_t i = 2; i < 200'000; ++i) {
    watch->make(kScratch, kKiB);
    watch->drop(kScratch, kKiB);
    ASSERT_TRUE(i != 100'000 || watch->growing_bytes().empty());
    if (i > 100'000 && i % 500 == 0) watch->make(i, kMiB);
  }
  ASSERT_EQ(watch->growing_bytes().size(), 1);
  EXPECT_LT(watch->growing_bytes().front(), watch->in_use - kMiB);  // It missed those before it woke.
  EXPECT_EQ(watch->demand.figures(0).peak_bytes.get(), watch->in_use + kKiB);
}

/// Weights, and then steps of 500 tensors that pile up and are dropped.
void train(TensorWatch& watch, uintptr_t steps, uint64_t leak) {
  for (uintptr_t weight = 1000; weight < 1100; ++weight) watch.make(weight, kMiB);
  for (uintptr_t step = 0; step < steps; ++step) {
    for (uintptr_t block = 1; block <= 500; ++block) watch.make(block, kMiB);
    for (uintptr_t block = 1; block <= 500; ++block) watch.drop(block, kMiB);
    if (leak > 0) watch.make(2000 + step, leak);
  }
}

TEST(Tensors, WithoutARecordASteadyLoopSoonHasNoStacksRead) {
  const auto watch = std::make_unique<TensorWatch>();
  train(*watch, 5, 0);
  for (int round = 0; round < 100'000; ++round) {
    ASSERT_FALSE(watch->tensors.is_awake(0)) << round;
    watch->make(1, kMiB);
    watch->drop(1, kMiB);
  }
  EXPECT_EQ(watch->tensors.entries(0), 0);
  EXPECT_EQ(watch->live->clock.now(), 0);  // Nothing has needed it.
}

TEST(Tensors, WithoutARecordALeakIsNamedWithinAHundredSteps) {
  const auto watch = std::make_unique<TensorWatch>();
  train(*watch, 100, kMiB);
  EXPECT_EQ(watch->growing_bytes().size(), 1);
  EXPECT_EQ(watch->live->clock.now(), watch->demand.clock());
}

TEST(Tensors, BlocksThatNeverComeBackAreNotAllRemembered) {
  setenv(record::kFitVariable, "1", 1);
  const auto watch = std::make_unique<TensorWatch>();
  unsetenv(record::kFitVariable);
  for (uintptr_t block = 1; block < 100'000; ++block) {
    watch->make(block, kKiB);
    watch->drop(block, kKiB);
  }
  EXPECT_TRUE(watch->tensors.is_awake(0));
  EXPECT_LT(watch->tensors.entries(0), 70'000);
}

TEST(Tensors, BlocksTellALeakFromOtherTensorsOfItsSize) {
  setenv(record::kFitVariable, "1", 1);  // There is no Python here, so only sites tell the stacks apart.
  const auto watch = std::make_unique<TensorWatch>();
  unsetenv(record::kFitVariable);
  constexpr uintptr_t kGradient = 1;
  for (uintptr_t step = 2; step < 52; ++step) {
    watch->make(kGradient, kMiB);
    watch->make(step, kMiB);
    watch->drop(kGradient, kMiB);
  }
  // By size alone, it would seem to be the gradient that stays.
  ASSERT_EQ(watch->growing_bytes(), std::vector{50 * kMiB});
  std::vector<uint64_t> ids;
  watch->sites.for_each([&](const Site& site) { ids.push_back(site.figures->id); });
  ASSERT_EQ(ids.size(), 2);
  EXPECT_EQ(watch->live->growing.front().growth.site, ids.back());
}

}  // namespace
}  // namespace vramguard
