// The pager on the simulated driver: seeded random operations against a model, with threads, and with faults.
#include <gtest/gtest.h>

#include <random>

#include "tests/vmm/faults.hpp"
#include "tests/vmm/pages.hpp"
#include "vmm/pager/pager.hpp"
#include "vmm/stores/slot_store.hpp"

namespace vramguard::vmm {
namespace {

constexpr size_t kPage = 2 * kMiB;
using enum Pager::Manner;

struct Shape {
  const char* name;
  size_t resident;
  size_t host;
  size_t prefetch;
  bool map_evicted;
};

GpuVmmConfig config_for(const Shape& shape) {
  return {.va_size_bytes = 128 * kPage,
          .prefetch_window = shape.prefetch,
          .max_resident_bytes = shape.resident * kPage,
          .max_host_bytes = shape.host * kPage,
          .map_evicted = shape.map_evicted,
          .store = std::make_shared<FaultyStore>()};
}

size_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  cuMemGetInfo(&free, &total);
  return free;
}

/// One thread's own pages. The model is the version that each was last written with.
class User {
 public:
  User(Pager& pager, const Patterns& patterns, Span own, unsigned seed)
      : pager_(pager), patterns_(patterns), own_(own), chance_(seed) {}

  /// Returns whether it worked.
  bool step() {
    const size_t first = own_.first + chance_() % (own_.end - own_.first);
    const Span span{first, std::min(own_.end, first + 1 + chance_() % 3)};
    return step(chance_() % 20, span);
  }

  bool step(uint64_t choice, Span span) {
    const size_t first = span.first;
    const Pager::Manner manner = chance_() % 2 == 0 ? wait : queue;
    if (choice < 9) return use(span, choice < 5);
    if (choice < 12) return worked(pager_.touch(span, manner));
    if (choice < 16) return worked(pager_.evict(span, manner));
    if (choice == 16) return worked(pager_.flush());
    if (choice == 17) return worked(pager_.sync_transfer());
    if (choice == 18) return pager_.trim_host(), true;
    if (!worked(pager_.discard({first, first + 1}))) return false;
    versions_.erase(first);
    return true;
  }

  bool check_all() {
    return std::ranges::all_of(versions_,
                               [&](const auto& entry) { return use({entry.first, entry.first + 1}, false); });
  }

  std::string complaint;

 private:
  bool worked(const Status& status) {
    if (status.failed()) complaint = status.message;
    return !status.failed();
  }

  bool use(Span span, bool writes) {
    if (!worked(pager_.pin(span))) return false;
    const Range& range = pager_.range();
    for (size_t page = span.first; page < span.end; ++page) {
      if (versions_.contains(page))
        patterns_.check(range.address_of(page), kPage, key_of(page, versions_[page]), range.compute);
      if (writes)
        patterns_.write(range.address_of(page), kPage, key_of(page, versions_[page] = ++clock_),
                        range.compute);
    }
    return worked(pager_.unpin(span));
  }

  Pager& pager_;
  const Patterns& patterns_;
  const Span own_;
  std::mt19937 chance_;
  std::map<size_t, uint64_t> versions_;
  uint64_t clock_ = 0;
};

class Model : public testing::TestWithParam<Shape> {
 protected:
  const Patterns patterns{8191};
  const Driver driver = faulty_driver();
};

TEST_P(Model, ThreadsKeepEveryPage) {
  const size_t free_before = free_bytes();
  for (unsigned seed = 0; seed < 3; ++seed) {
    Shape shape = GetParam();
    shape.resident *= 4;  // Each thread may pin three pages.
    Pager pager(driver, config_for(shape));
    ASSERT_FALSE(pager.open().failed());
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (unsigned thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread] {
        patterns.enter();
        User user(pager, patterns, {thread * size_t{8}, (thread + 1) * size_t{8}}, seed * 4 + thread);
        for (int i = 0; i < 100; ++i) ASSERT_TRUE(user.step()) << user.complaint;
        EXPECT_TRUE(user.check_all()) << user.complaint;
      });
    }
    threads.clear();
    ASSERT_FALSE(pager.sync_transfer().failed());
    EXPECT_EQ(pager.entries(), pager.count_in({Tier::device, Tier::host, Tier::store}));
    EXPECT_EQ(pager.counters().resident_bytes, pager.count_in({Tier::device}) * kPage);
    EXPECT_EQ(pager.counters().resident_bytes, free_before - free_bytes());
    EXPECT_LE(pager.counters().peak_resident_bytes, (shape.resident > 0 ? shape.resident : 128) * kPage);
    EXPECT_GT(pager.counters().restores, 20);
  }
  EXPECT_EQ(patterns.wrong_words(), 0);
  EXPECT_EQ(free_bytes(), free_before);
}

/// Every kind of operation, and each tier in both directions. Afterwards, with nothing failing, all pages are
/// checked.
void run_script(Pager& pager, const Patterns& patterns) {
  if (pager.open().failed()) return;
  User user(pager, patterns, {0, 4}, 11);
  for (const auto& [choice, first] : {std::pair(0, size_t{0}),
                                      {0, 2},
                                      {12, 0},
                                      {12, 2},
                                      {9, 0},
                                      {5, 2},
                                      {16, 0},
                                      {19, 0},
                                      {12, 1},
                                      {17, 0},
                                      {18, 0},
                                      {0, 1}}) {
    ASSERT_TRUE(user.step(choice, {first, first + 2}) || faults.has_failed) << user.complaint;
  }
  pager.sync_transfer();
  faults.arm("", 0);
  ASSERT_TRUE(user.check_all()) << user.complaint;
}

TEST_P(Model, EveryCallFailsInTurn) {
  const size_t free_before = free_bytes();
  const auto run = [&](const std::string& name, int nth) {
    SCOPED_TRACE(name + " " + std::to_string(nth));
    faults.has_failed = false;
    faults.arm(name, nth);
    run_script(*std::make_unique<Pager>(driver, config_for(GetParam())), patterns);
    EXPECT_EQ(patterns.wrong_words(), 0);
    EXPECT_EQ(free_bytes(), free_before);
    return faults.has_failed && !HasFailure();
  };
  run("", 0);
  std::set<std::string> failed;
  for (const std::string& name : faults.seen()) {
    for (int nth = 0; run(name, nth); ++nth) failed.insert(name);
  }
  for (const char* name :
       {"cuMemCreate", "cuMemMap", "cuMemSetAccess", "cuMemUnmap", "cuMemcpyAsync", "cuMemsetD32Async",
        "cuEventSynchronize", "cuStreamWaitEvent", "put", "flush", "erase"}) {
    EXPECT_TRUE(failed.contains(name)) << name;
  }
  EXPECT_EQ(failed.contains("get"), GetParam().host > 0);
}

INSTANTIATE_TEST_SUITE_P(Shapes, Model,
                         testing::Values(Shape{"Unbounded", 0, 0, 0, false}, Shape{"Tiers", 3, 2, 0, false},
                                         Shape{"Prefetching", 4, 2, 2, false},
                                         Shape{"InPlace", 3, 0, 1, true}),
                         [](const auto& shape) { return shape.param.name; });

class Simulated : public testing::Test {
 protected:
  const Patterns patterns;
  const Driver driver = faulty_driver();
};

// The simulated driver runs a copy only when something waits for it, and here the completion thread is kept
// from waiting.
TEST_F(Simulated, QueuedCallsAndPrefetchReturnBeforeTheirCopiesAndNoLockIsHeldMeanwhile) {
  Pager pager(driver, config_for({"", 0, 0, 2, false}));
  ASSERT_FALSE(pager.open().failed());
  ASSERT_FALSE(pager.touch({0, 1}, wait).failed() || pager.evict({1, 3}, wait).failed() ||
               pager.sync_transfer().failed());
  auto release = faults.hold_up("cuEventSynchronize");
  ASSERT_FALSE(pager.evict({0, 1}, queue).failed() || pager.touch({1, 2}, queue).failed());
  EXPECT_EQ(pager.count_in({Tier::device}), 3);
  EXPECT_EQ(pager.counters().evictions, 2);
  EXPECT_EQ(pager.counters().restores, 0);
  release.set_value();
  ASSERT_FALSE(pager.sync_transfer().failed());
  EXPECT_EQ(pager.counters().evictions, 3);
  EXPECT_EQ(pager.counters().restores, 2);
}

TEST_F(Simulated, ALateFailureIsKeptForSyncTransfer) {
  Pager pager(driver, config_for({"", 0, 0, 0, false}));
  ASSERT_FALSE(pager.open().failed() || pager.touch({0, 1}, wait).failed());
  auto release = faults.hold_up("cuEventSynchronize");
  faults.arm("cuEventSynchronize", 0);
  ASSERT_FALSE(pager.evict({0, 1}, queue).failed());
  release.set_value();
  EXPECT_TRUE(pager.sync_transfer().message.starts_with("a page's copy failed"));
  EXPECT_EQ(pager.tier_of(0), Tier::device);
  EXPECT_FALSE(pager.sync_transfer().failed());
}

TEST_F(Simulated, SoIsThatOfAPrefetchThatATouchCountedOn) {
  Pager pager(driver, config_for({"", 0, 0, 1, false}));
  ASSERT_FALSE(pager.open().failed());
  auto release = faults.hold_up("cuEventSynchronize");
  faults.arm("cuEventSynchronize", 1);
  ASSERT_FALSE(pager.touch({0, 1}, queue).failed() || pager.touch({1, 2}, queue).failed());
  release.set_value();
  EXPECT_TRUE(pager.sync_transfer().message.starts_with("a page's copy failed"));
  EXPECT_EQ(pager.tier_of(1), Tier::nowhere);
}

TEST_F(Simulated, AStoreIsGivenAPageThatNoKernelCanChange) {
  const GpuVmmConfig config = config_for({"", 0, 0, 0, true});
  Pager pager(driver, config);
  ASSERT_FALSE(pager.open().failed() || pager.touch({0, 1}, wait).failed());
  const Range& range = pager.range();
  patterns.write(range.address_of(0), kPage, key_of(0, 1), range.compute);
  ASSERT_FALSE(pager.evict({0, 1}, wait).failed());
  faults.precede("put", [&] {
    patterns.write(range.address_of(0), kPage, key_of(0, 2), range.compute);
    Patterns::must(cuStreamSynchronize(range.compute));
  });
  ASSERT_FALSE(pager.flush().failed());
  faults.precede("", nullptr);
  std::vector<uint64_t> stored(kPage / sizeof(uint64_t));
  ASSERT_FALSE(config.store->get(0, stored.data()).failed());
  EXPECT_EQ(stored[0], key_of(0, 1));
}

TEST_F(Simulated, TrimmingTheHostFailsNoOtherThreadsCall) {
  Pager pager(driver, config_for({"", 0, 1, 0, false}));
  ASSERT_FALSE(pager.open().failed());
  const std::jthread trimmer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) pager.trim_host();
  });
  std::vector<std::jthread> threads(4);
  for (size_t page = 0; page < threads.size(); ++page) {
    threads[page] = std::jthread([&, span = Span{page, page + 1}] {
      for (int i = 0; i < 100; ++i) {
        ASSERT_EQ(pager.touch(span, wait).message, "");
        ASSERT_EQ(pager.evict(span, wait).message, "");
      }
    });
  }
}

TEST_F(Simulated, AFullDeviceLeavesPagesOnTheHost) {
  Pager pager(driver, config_for({"", 0, 0, 0, false}));
  ASSERT_FALSE(pager.open().failed());
  User user(pager, patterns, {0, 8}, 1);
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(user.step());
  ASSERT_FALSE(pager.evict({0, 8}, wait).failed());
  CUdeviceptr ballast = 0;
  Patterns::must(cuMemAlloc(&ballast, free_bytes() - 3 * kPage));
  EXPECT_EQ(pager.touch({0, 8}, wait).code, CUDA_ERROR_OUT_OF_MEMORY);
  Patterns::must(cuMemFree(ballast));
  EXPECT_TRUE(user.check_all());
  EXPECT_EQ(patterns.wrong_words(), 0);
}

TEST_F(Simulated, OnAFullDeviceATouchWaitsForAQueuedEviction) {
  Pager pager(driver, config_for({"", 0, 0, 0, false}));
  ASSERT_FALSE(pager.open().failed() || pager.touch({0, 1}, wait).failed());
  CUdeviceptr ballast = 0;
  Patterns::must(cuMemAlloc(&ballast, free_bytes()));
  for (size_t page = 0; page < 20; ++page) {
    ASSERT_FALSE(pager.evict({page, page + 1}, queue).failed());
    ASSERT_FALSE(pager.touch({page + 1, page + 2}, queue).failed());
  }
}

/// The policy and the prefetcher on an engine of their own, with room for four pages.
class Policy : public Simulated {
 protected:
  Policy() { Patterns::must(range.open(config).code); }

  Status touch(Lock& lock, Span span) {
    VRAMGUARD_TRY(lru.pin(lock, span));
    Status status = lru.bring(lock, span, {std::make_shared<Ticket>(range.streams()), true});
    lru.unpin(span);
    return status;
  }

  const GpuVmmConfig config = config_for({"", 4, 0, 2, false});
  const Settings settings;
  Range range{driver};
  HostBudget budget{settings};
  Frames frames{driver, 0};
  Engine engine{driver, frames,
                budget, {0, kPage, SIZE_MAX, false},
                {},     [this](ExtentId page) { return AddressRange{range.address_of(page), kPage}; }};
  Lru lru{engine, nullptr, config};
};

TEST_F(Policy, ThePageTouchedLongestAgoGivesWay) {
  auto lock = engine.residency.lock();
  for (const size_t page : {0U, 1U, 2U, 3U, 0U, 4U}) ASSERT_EQ(touch(lock, {page, page + 1}).message, "");
  EXPECT_EQ(engine.residency[1].tier, Tier::host);
  EXPECT_EQ(engine.residency.resident(), 4);
  EXPECT_EQ(touch(lock, {10, 15}).code, CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(Policy, APrefetchEvictsOnlyWhatIsOlderThanItsTouch) {
  Prefetcher prefetcher(engine, lru, range, config);
  auto lock = engine.residency.lock();
  ASSERT_EQ(touch(lock, {0, 1}).message, "");
  const uint64_t before = engine.residency.clock();
  ASSERT_EQ(touch(lock, {1, 4}).message, "");
  prefetcher.prefetch(lock, 4, before);
  engine.residency.wait(lock, [&] { return prefetcher.is_idle(); });
  EXPECT_EQ(engine.residency.count_in(Tier::device, 1, 5), 4);
  EXPECT_EQ(engine.residency[5].tier, Tier::nowhere);
}

/// Its next commit fails, and what was written since the last is then gone, or only from the disk and not the
/// cache.
struct ForgetfulMedium : Medium {
  std::string name() const override { return "it"; }
  Status open(size_t /*slot_bytes*/, std::optional<std::string>& /*index*/) override { return {}; }
  Status write(uint64_t slot, const void* data) override {
    cache[slot] = dirty[slot] = *static_cast<const char*>(data);
    return {};
  }
  Status read(uint64_t slot, void* data) override {
    *static_cast<char*>(data) = cache[slot];
    return {};
  }
  Status commit(const std::string& /*index*/) override {
    const auto written = std::exchange(dirty, {});
    if (std::exchange(fails, false)) return {CUDA_ERROR_OPERATING_SYSTEM, "lost"};
    for (const auto& [slot, byte] : written) disk[slot] = byte;
    return {};
  }

  std::map<uint64_t, char> cache, dirty, disk;
  bool fails = false;
};

TEST(SlotStore, AFlushAfterAFailedOneWritesAgainOrSaysWhatIsLost) {
  for (const bool keeps_cache : {true, false}) {
    auto owned = std::make_unique<ForgetfulMedium>();
    ForgetfulMedium& medium = *owned;
    SlotStore store(std::move(owned));
    std::vector<size_t> pages;
    ASSERT_FALSE(store.open(1, pages).failed() || store.put(4, "x").failed());
    medium.fails = true;
    ASSERT_TRUE(store.flush().failed());
    if (!keeps_cache) medium.cache.clear();
    EXPECT_EQ(store.flush().message.starts_with("page 4 in it is damaged"), !keeps_cache);
    EXPECT_EQ(medium.disk[0] == 'x', keeps_cache);
  }
}

TEST_F(Simulated, ADeviceWithoutVirtualMemoryIsNamed) {
  vramguard_sim_set_attribute(0, CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0);
  EXPECT_TRUE(
      Pager(driver, config_for({"", 0, 0, 0, true})).open().message.ends_with("which map_evicted needs"));
  vramguard_sim_set_attribute(0, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0);
  EXPECT_EQ(Pager(driver, config_for({"", 0, 0, 0, false})).open().message,
            "device 0 has no virtual memory management");
}

}  // namespace
}  // namespace vramguard::vmm
