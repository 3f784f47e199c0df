#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "common/sizes.hpp"
#include "common/text.hpp"
#include "planner/mpm/plan.hpp"
#include "planner/mpm/rate_file.hpp"

namespace vramguard::mpm {
namespace {

Sample eager(uint64_t particles, uint64_t bytes) { return {"scene", Mode::eager, particles, bytes}; }

TEST(Curve, AFixedPartASurfaceAndAVolumeAreNeverUnderestimated) {
  const auto need = [](uint64_t side) { return 4 * kMiB + 3000 * side * side + 450 * side * side * side; };
  const std::array samples{eager(27'000, need(30)), eager(125'000, need(50))};
  const Curve curve(samples, Mode::eager, 3000);
  // A sample is what was live at once. The driver takes 1.2 to 1.3 times that.
  for (uint64_t side = 2; side < 400; ++side)
    EXPECT_GE(curve.predict(side * side * side), need(side) * 129 / 100) << side;
  EXPECT_LE(curve.predict(1'000'000), need(100) * 12 / 10 * 5 / 4);
}

TEST(Curve, ItNeverFallsWhateverWasMeasured) {
  std::mt19937_64 chance(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<Sample> samples;
    for (uint64_t i = 0; i <= chance() % 5; ++i)
      samples.push_back(eager(1 + i + 10 * (chance() % 100), chance() % (64 * kGiB)));
    const Curve curve(samples, Mode::eager, 3000);
    for (uint64_t particles = 1; particles < 1500; ++particles) {
      ASSERT_LE(curve.predict(particles), curve.predict(particles + 1)) << round;
      ASSERT_GE(curve.predict(particles), curve.at_least(particles));
    }
  }
}

TEST(Curve, AReservedGridsFixedPartIsNeitherMultipliedNorDivided) {
  const std::array samples{Sample{"scene", Mode::graphs, 2048, 204 * kMiB}};
  const Curve curve(samples, Mode::graphs, 12'000);
  EXPECT_LT(curve.predict(250'000), 4 * kGiB);
  EXPECT_EQ(curve.particles_that_fit(190 * kMiB), 0);
}

TEST(Curve, TheOtherModesSamplesDoNotCount) {
  const std::array samples{eager(1000, kGiB)};
  const Curve curve(samples, Mode::graphs, 12'000);
  EXPECT_EQ(curve.predict(1000), 12'000'000);
  EXPECT_EQ(curve.basis(1000), Basis::standard);
}

TEST(Admission, AnEarlierRunOnlyWarns) {
  const std::array samples{eager(1000, kGiB)};
  const auto verdict = [&](int64_t particles, uint64_t free) {
    return *admit({.particles = particles, .wants_graphs = false}, samples, free);
  };
  EXPECT_TRUE(verdict(1000, kGiB).notes.empty());
  for (const Plan& guess :
       {verdict(1000, kGiB - 1), verdict(5000, kMiB), verdict(999, kMiB), verdict(5000, 2 * kGiB)}) {
    EXPECT_EQ(guess.mode, Mode::eager);
    EXPECT_EQ(guess.notes.size(), 1);
  }
}

TEST(Admission, TheDefaultRatesSayNothing) {
  const Plan plan = *admit({.particles = 1'000'000, .worlds = 100, .has_body = true}, {}, 0);
  EXPECT_EQ(plan.mode, Mode::graphs);
  EXPECT_TRUE(plan.notes.empty());
}

std::string what_would_fit(const Scene& scene, std::span<const Sample> samples, uint64_t free) {
  const std::string advice = *advise(scene, samples, free);
  return advice.substr(advice.find("\n  ") + 3);
}

TEST(Advice, TheDefaultRatesLeaveRoomForTheFixedPart) {
  EXPECT_EQ(what_would_fit({.particles = 100'000, .wants_graphs = false}, {}, 16 * kMiB + 3'000'000),
            "Without graphs, about 1000 particles would fit.");
  EXPECT_EQ(what_would_fit({.particles = 1000, .worlds = 32}, {}, 256 * kMiB + 40'000'000),
            "As graphs, about 3 of its 32 worlds would fit. "
            "Without graphs and their reserved grid, all of it would fit.");
  EXPECT_EQ(what_would_fit({.particles = 1000}, {}, kMiB),
            "As graphs, no size is known to fit. "
            "Without graphs and their reserved grid, no size is known to fit.");
}

TEST(Advice, ItNeverNamesTheSizeThatHasJustFailed) {
  const std::array samples{eager(100'000, kMiB)};
  const Scene scene{.particles = 100'000, .wants_graphs = false};
  EXPECT_EQ(what_would_fit(scene, samples, 16 * kMiB + 30'000'000),
            "Without graphs, about 10000 particles would fit.");
  EXPECT_EQ(what_would_fit(scene, samples, kGiB),
            "Without graphs, it took more than predicted, so no size is sure to fit: try 50000 particles.");
}

class Rates : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  std::string root = testing::TempDir() + "rates" + std::to_string(getpid());
  RateFile file{root + "/a b/vramguard", {LogLevel::off, ""}};
};

TEST_F(Rates, TheLargestOfEachSizeStays) {
  for (const Sample& sample : {eager(10, 500), eager(10, 700), eager(10, 600), eager(20, 1)})
    ASSERT_FALSE(file.keep(sample).failed());
  const auto samples = file.read("scene");
  ASSERT_EQ(samples.size(), 2);
  EXPECT_EQ(samples[0].bytes, 700);
  EXPECT_TRUE(file.read("other").empty());
}

TEST_F(Rates, NoWriterLosesAnothersSample) {
  std::vector<std::jthread> writers;
  writers.reserve(6);
  for (uint64_t writer = 0; writer < 6; ++writer) {
    writers.emplace_back([&, writer] {
      int retries = 0;
      for (uint64_t i = 1; i <= 10;) {
        const auto kept = file.keep(eager(writer * 10 + i, 1));
        // The wait for the lock is bounded, and on a slow disk the others' writes can outlast it.
        if (kept.failed() && kept.error().message.starts_with("cannot lock") && ++retries <= 20) continue;
        ASSERT_FALSE(kept.failed());
        ++i;
      }
    });
  }
  writers.clear();
  EXPECT_EQ(file.read().size(), 60);
}

TEST_F(Rates, EveryCutAndEveryChangedByteIsNoticed) {
  ASSERT_FALSE(file.keep({"a scene", Mode::graphs, 12, 345}).failed());
  const std::string whole = read_file(file.path()).value_or("");
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    for (const std::string& text : {changed, whole.substr(0, at)}) {
      std::ofstream(file.path()) << text;
      EXPECT_TRUE(file.read().empty()) << text;
      EXPECT_EQ(read_file(file.path() + ".damaged"), text);
    }
  }
}

TEST_F(Rates, FormatOneIsRead) {
  std::filesystem::create_directories(std::filesystem::path(file.path()).parent_path());
  std::ofstream(file.path()) << "vramguard rates 1\ngraphs 12 345 a scene\nend d00d484c269cdf7e\n";
  ASSERT_EQ(file.read("a scene").size(), 1);
  EXPECT_EQ(file.read("a scene")[0].bytes, 345);
}

}  // namespace
}  // namespace vramguard::mpm
