// The public class, on whichever driver the loader found.
#include <algorithm>
#include <thread>

#include "tests/vmm/manager_fixture.hpp"

namespace vramguard::vmm {
namespace {

using Manager = ManagerTest;

TEST_F(Manager, AConfigOfZerosMeansTheDefaults) {
  alignas(GpuVmmConfig) const std::array<char, sizeof(GpuVmmConfig)> zeros{};
  ASSERT_OK(vmm.init(*reinterpret_cast<const GpuVmmConfig*>(zeros.data())));
  EXPECT_EQ(vmm.getPageSize(), kPage);
  EXPECT_EQ(vmm.getTotalPages(), 262144);
  ASSERT_OK(vmm.destroy());
  ASSERT_OK(vmm.init());
  write(262143, 1);
  EXPECT_EQ(vmm.getPagePtr(262143), vmm.getBasePtr() + 512 * kGiB - kPage);
  EXPECT_TRUE(holds(262143, 1));
}

TEST_F(Manager, ANewPageIsFilledWithAnInt) {
  config.fill_value = -0x01020304;
  ASSERT_OK(vmm.init(config));
  ASSERT_OK(vmm.touchRange(kPage - 1, 2));
  std::vector<int> words(2 * kPage / sizeof(int));
  ASSERT_OK(cuMemcpyDtoH(words.data(), vmm.getBasePtr(), 2 * kPage));
  EXPECT_EQ(std::ranges::count(words, config.fill_value), words.size());
  EXPECT_EQ(vmm.getMappedPageCount(), 2);
}

// Nothing here waits: only the order of the two streams keeps it right.
TEST_F(Manager, TheStreamsAreOrderedBothWays) {
  ASSERT_OK(vmm.init(config));
  for (uint64_t version = 0; version < 20; ++version) {
    write(3, 2, version);
    ASSERT_OK(vmm.evictPageAsync(3));
    ASSERT_OK(vmm.evictPage(4));
    EXPECT_TRUE(!vmm.isMapped(3) && vmm.isEvictedToHost(3) && vmm.getEvictedPageCount() == 2);
    ASSERT_TRUE(holds(3, 2, version));
  }
  EXPECT_FALSE(holds(3, 1, 99));
  EXPECT_OK(vmm.syncTransfer());
}

TEST_F(Manager, NothingMovesOrWaitsWhileTheComputeStreamIsCaptured) {
  config.store_path = folder;
  for (const bool map_evicted : {false, true}) {
    config.map_evicted = map_evicted;
    ASSERT_OK(vmm.init(config));
    write(0, 2);
    ASSERT_OK(vmm.evictPage(1));
    ASSERT_OK(vmm.syncTransfer());
    cudaStream_t stream = vmm.getComputeStream();
    ASSERT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(vmm.touchPage(0));
    EXPECT_REFUSED(vmm.touchPage(1), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "being captured");
    for (const CUresult status :
         {vmm.evictPage(0), vmm.discardRange(0, kPage), vmm.discardRange(kPage, kPage), vmm.flush(),
          vmm.syncCompute(), vmm.destroy()})
      EXPECT_EQ(status, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    CUgraph graph = nullptr;
    ASSERT_OK(cuStreamEndCapture(stream, &graph));
    ASSERT_OK(cuGraphDestroy(graph));
    EXPECT_TRUE(holds(0, 2));
    ASSERT_OK(vmm.destroy(false));
  }
}

TEST_F(Manager, EvictionFreesDeviceMemoryAndTrimmingHostMemory) {
  ASSERT_OK(vmm.init(config));
  write(0, 40);
  ASSERT_OK(vmm.evictRange(0, kGiB));
  EXPECT_EQ(vmm.getCounters().resident_bytes, 0);
  EXPECT_EQ(vmm.getCounters().evictions, 40);
  ASSERT_OK(vmm.trimHost());
  ASSERT_OK(vmm.touchRange(0, 40 * kPage));
  EXPECT_GE(vmm.getCounters().host_bytes, 40 * kPage);
  ASSERT_OK(vmm.trimHost());
  EXPECT_EQ(vmm.getCounters().host_bytes, 0);
  EXPECT_TRUE(holds(0, 40));
}

TEST_F(Manager, ABudgetEvictsWhatWasTouchedLongestAgoAndNeverAPinnedPage) {
  config.max_resident_bytes = 4 * kPage;
  ASSERT_OK(vmm.init(config));
  write(0, 4);
  ASSERT_OK(vmm.pinRange(0, 1));
  ASSERT_OK(vmm.touchRange(kPage, 3 * kPage));
  ASSERT_OK(vmm.touchPage(1));
  write(4, 1);
  EXPECT_TRUE(vmm.isMapped(0) && vmm.isMapped(1) && vmm.isEvictedToHost(2) && vmm.isMapped(3));
  EXPECT_REFUSED(vmm.evictRange(0, 2 * kPage), CUDA_ERROR_NOT_PERMITTED, "page 0 is pinned");
  EXPECT_REFUSED(vmm.touchRange(8 * kPage, 4 * kPage), CUDA_ERROR_OUT_OF_MEMORY, "1 are pinned");
  EXPECT_TRUE(vmm.isMapped(1));
  ASSERT_OK(vmm.unpinRange(0, 1));
  EXPECT_REFUSED(vmm.unpinRange(0, 1), CUDA_ERROR_INVALID_VALUE, "not pinned");
  write(5, 30);
  EXPECT_TRUE(holds(0, 35));
  EXPECT_EQ(vmm.getCounters().peak_resident_bytes, 4 * kPage);
  EXPECT_EQ(vmm.getCounters().automatic_evictions, vmm.getCounters().evictions);
}

TEST_F(Manager, PrefetchBringsTheNextPagesAndStopsAtTheEnd) {
  config.prefetch_window = 3;
  ASSERT_OK(vmm.init(config));
  ASSERT_OK(vmm.touchPage(10));
  patterns.write(vmm.getPagePtr(13), kPage, key_of(13), vmm.getComputeStream());
  ASSERT_OK(vmm.touchPage(510));
  ASSERT_OK(vmm.syncTransfer());
  EXPECT_EQ(vmm.getMappedPageCount(), 6);
  EXPECT_EQ(vmm.getCounters().prefetches, 4);
  EXPECT_TRUE(holds(13, 1));
}

TEST_F(Manager, PrefetchMakesRoomAndReadsTheStoreInTheBackground) {
  config = {.va_size_bytes = kGiB,
            .prefetch_window = 2,
            .max_resident_bytes = 6 * kPage,
            .max_host_bytes = 2 * kPage,
            .store_path = folder};
  ASSERT_OK(vmm.init(config));
  write(0, 20);
  ASSERT_OK(vmm.syncTransfer());
  ASSERT_OK(vmm.touchPage(0));
  ASSERT_OK(vmm.syncTransfer());
  EXPECT_TRUE(vmm.isMapped(0) && vmm.isMapped(1) && vmm.isMapped(2) && !vmm.isMapped(3));
  EXPECT_TRUE(holds(0, 20));
  EXPECT_EQ(vmm.getCounters().host_bytes, 2 * kPage);
}

TEST_F(Manager, ALatePrefetchTakesNoPageThatALaterTouchHasPromised) {
  ASSERT_OK(vmm.init({.va_size_bytes = kGiB, .prefetch_window = 3, .max_resident_bytes = 8 * kPage}));
  for (int round = 0; round < 20; ++round) {
    ASSERT_OK(vmm.touchPage(100));
    ASSERT_OK(vmm.touchRange(0, 8 * kPage));
    ASSERT_OK(vmm.syncTransfer());
    for (size_t page = 0; page < 8; ++page) ASSERT_TRUE(vmm.isMapped(page)) << round;
  }
}

TEST_F(Manager, ItsThreadsLeaveACaptureAlone) {
  CUstream own = nullptr;
  CUgraph graph = nullptr;
  ASSERT_OK(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
  ASSERT_OK(vmm.init(config));
  write(0, 4);
  ASSERT_OK(cuStreamBeginCapture(own, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_OK(vmm.evictPageAsync(0));
  EXPECT_OK(vmm.syncTransfer());
  ASSERT_OK(cuStreamEndCapture(own, &graph));
  EXPECT_OK(cuGraphDestroy(graph));
  EXPECT_TRUE(holds(0, 4));
}

TEST_F(Manager, WithBothBoundsReachedPagesCanStillBeSwappedAndFlushed) {
  for (const bool in_place : {false, true}) {
    ASSERT_OK(vmm.init({.va_size_bytes = kGiB,
                        .max_resident_bytes = 2 * kPage,
                        .max_host_bytes = 3 * kPage,
                        .map_evicted = in_place,
                        .store_path = in_place ? folder : ""}));
    write(0, 4);
    EXPECT_REFUSED(vmm.touchPage(4), CUDA_ERROR_OUT_OF_MEMORY, "max_host_bytes");
    EXPECT_TRUE(holds(0, 4));
    ASSERT_OK(vmm.destroy());
  }
  ASSERT_OK(vmm.init({.va_size_bytes = kGiB, .store_path = folder}));
  EXPECT_TRUE(holds(0, 4));
}

TEST_F(Manager, AStoreThatThrowsOnlyFails) {
  struct Thrower : PageStore {
    Status open(size_t /*page_size*/, std::vector<size_t>& /*pages*/) override { return {}; }
    Status put(size_t /*page*/, const void* /*data*/) override { throw std::runtime_error("no"); }
    Status get(size_t /*page*/, void* /*data*/) override { return {}; }
    Status erase(size_t /*page*/) override { return {}; }
    Status flush() override { return {}; }
  };
  config.store = std::make_shared<Thrower>();
  ASSERT_OK(vmm.init(config));
  write(0, 1);
  EXPECT_REFUSED(vmm.flush(), CUDA_ERROR_OPERATING_SYSTEM, "the store threw: no");
  EXPECT_TRUE(holds(0, 1));
}

TEST_F(Manager, KernelsCanUseAnEvictedPageInPlace) {
  config.map_evicted = true;
  ASSERT_OK(vmm.init(config));
  write(0, 3);
  ASSERT_OK(vmm.evictRange(0, 3 * kPage));
  patterns.check(vmm.getPagePtr(1), kPage, key_of(1), vmm.getComputeStream());
  patterns.write(vmm.getPagePtr(2), kPage, key_of(2, 7), vmm.getComputeStream());
  EXPECT_EQ(vmm.getMappedPageCount(), 0);
  EXPECT_TRUE(holds(2, 1, 7));
  EXPECT_EQ(patterns.wrong_words(), 0);
}

TEST_F(Manager, PageableCopiesReachAnEvictedPageInPlace) {
  config.map_evicted = true;
  ASSERT_OK(vmm.init(config));
  write(0, 2);
  ASSERT_OK(vmm.evictRange(0, 2 * kPage));
  std::vector<char> pageable(kPage);
  ASSERT_OK(cuMemcpyDtoH(pageable.data(), vmm.getPagePtr(0), kPage));
  ASSERT_OK(cuMemcpyHtoD(vmm.getPagePtr(1), pageable.data(), kPage));
  patterns.check(vmm.getPagePtr(1), kPage, key_of(0), vmm.getComputeStream());
  EXPECT_EQ(patterns.wrong_words(), 0);
}

TEST_F(Manager, WorkOnTheDefaultStreamEndsBeforeADiscardAFlushOrTheEnd) {
  config.map_evicted = true;
  config.store_path = folder;
  ASSERT_OK(vmm.init(config));
  write(0, 3);
  ASSERT_OK(vmm.evictPage(0));
  patterns.write(vmm.getPagePtr(1), kPage, 1, nullptr);
  ASSERT_OK(vmm.discardRange(kPage, kPage));
  patterns.write(vmm.getPagePtr(0), kPage, key_of(0, 5), nullptr);
  ASSERT_OK(vmm.flush());
  patterns.write(vmm.getPagePtr(2), kPage, 1, nullptr);
  ASSERT_OK(vmm.destroy(false));
  ASSERT_OK(cuCtxSynchronize());
  ASSERT_OK(vmm.init(config));
  EXPECT_TRUE(holds(0, 1, 5));
}

TEST_F(Manager, ANewPageNeverTakesTheRoomThatASwapHasMade) {
  config.max_resident_bytes = 2 * kPage;
  config.max_host_bytes = 3 * kPage;
  ASSERT_OK(vmm.init(config));
  write(0, 4);
  const std::jthread newcomer([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::microseconds(200)))
      EXPECT_EQ(vmm.touchPage(4), CUDA_ERROR_OUT_OF_MEMORY);
  });
  for (size_t turn = 0; turn < 200; ++turn) ASSERT_OK(vmm.touchPage(turn % 4));
}

// Were the page open to the CPU, the driver would make this copy there, and crash once the page had moved.
TEST_F(Manager, ACopyCapturedFromAnEvictedPageFollowsItHome) {
  config.map_evicted = true;
  ASSERT_OK(vmm.init(config));
  write(0, 1);
  ASSERT_OK(vmm.evictPage(0));
  void* copy = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CUstream stream = vmm.getComputeStream();
  ASSERT_OK(cuMemHostAlloc(&copy, kPage, CU_MEMHOSTALLOC_DEVICEMAP));
  ASSERT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  ASSERT_OK(cuMemcpyDtoHAsync(copy, vmm.getPagePtr(0), kPage, stream));
  ASSERT_OK(cuStreamEndCapture(stream, &graph));
  ASSERT_OK(cuGraphInstantiate(&executable, graph, 0));
  ASSERT_OK(vmm.touchPage(0));
  ASSERT_OK(cuGraphLaunch(executable, stream));
  patterns.check(reinterpret_cast<CUdeviceptr>(copy), kPage, key_of(0), stream);
  EXPECT_EQ(patterns.wrong_words(), 0);
  EXPECT_OK(cuGraphExecDestroy(executable));
  EXPECT_OK(cuGraphDestroy(graph));
  EXPECT_OK(cuMemFreeHost(copy));
}

TEST_F(Manager, WithoutThatModeAnEvictedPageFaults) {
  ASSERT_OK(vmm.init(config));
  write(0, 1);
  ASSERT_OK(vmm.evictPage(0));
  patterns.write(vmm.getPagePtr(0), kPage, 1, vmm.getComputeStream());
  EXPECT_REFUSED(vmm.syncCompute(), CUDA_ERROR_ILLEGAL_ADDRESS, "the compute stream failed");
}

TEST_F(Manager, ADiscardedPageIsNewAgain) {
  ASSERT_OK(vmm.init(config));
  write(0, 3);
  ASSERT_OK(vmm.evictPage(1));
  EXPECT_REFUSED(vmm.discardRange(0, kPage + 1), CUDA_ERROR_INVALID_VALUE, "not whole pages");
  ASSERT_OK(vmm.discardRange(0, 2 * kPage));
  EXPECT_EQ(vmm.getMappedPageCount() + vmm.getEvictedPageCount(), 1);
  EXPECT_FALSE(holds(1, 1));
  EXPECT_TRUE(holds(2, 1));
}

TEST_F(Manager, UseBeforeInitOrAfterDestroyIsNamed) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_REFUSED(vmm.touchPage(0), CUDA_ERROR_NOT_INITIALIZED,
                   "touchPage: called before init or after destroy");
    EXPECT_REFUSED(vmm.destroy(), CUDA_ERROR_NOT_INITIALIZED, "destroy");
    EXPECT_REFUSED(vmm.getComputeStream(), nullptr, "getComputeStream");
    ASSERT_OK(vmm.init(config));
    EXPECT_REFUSED(vmm.init(config), CUDA_ERROR_ILLEGAL_STATE, "twice");
    ASSERT_OK(vmm.destroy());
  }
}

TEST_F(Manager, WhatIsOutOfBoundsChangesNothing) {
  ASSERT_OK(vmm.init(config));
  EXPECT_REFUSED(vmm.touchPageAsync(512), CUDA_ERROR_INVALID_VALUE,
                 "page 512 is out of bounds: there are 512");
  EXPECT_REFUSED(vmm.evictPage(SIZE_MAX), CUDA_ERROR_INVALID_VALUE, "out of bounds");
  EXPECT_REFUSED(vmm.touchRange(0, kGiB + 1), CUDA_ERROR_INVALID_VALUE, "out of bounds");
  EXPECT_REFUSED(vmm.touchRange(kPage, SIZE_MAX), CUDA_ERROR_INVALID_VALUE, "out of bounds");
  EXPECT_REFUSED(vmm.getPagePtr(512), 0, "getPagePtr");
  EXPECT_REFUSED(vmm.reserveHost(SIZE_MAX), CUDA_ERROR_INVALID_VALUE, "va_size_bytes");
  EXPECT_REFUSED(vmm.flush(), CUDA_ERROR_NOT_SUPPORTED, "no store");
  EXPECT_OK(vmm.touchRange(kGiB, 0));
  EXPECT_OK(vmm.evictPage(7));
  EXPECT_EQ(vmm.getMappedPageCount() + vmm.getEvictedPageCount(), 0);
}

TEST_F(Manager, ABadConfigIsNamed) {
  EXPECT_REFUSED(vmm.init({.page_size = 3 * kMiB}), CUDA_ERROR_INVALID_VALUE,
                 "no multiple of the device's granularity");
  EXPECT_REFUSED(vmm.init({.va_size_bytes = SIZE_MAX}), CUDA_ERROR_INVALID_VALUE, "overflows");
  EXPECT_REFUSED(vmm.init({.device = 99}), CUDA_ERROR_INVALID_DEVICE, "no device 99");
  EXPECT_REFUSED(vmm.init({.max_resident_bytes = 5}), CUDA_ERROR_INVALID_VALUE, "less than one page");
  EXPECT_REFUSED(vmm.init({.use_cte = true, .store_path = folder}), CUDA_ERROR_INVALID_VALUE, "only one");
  EXPECT_REFUSED(vmm.init({.va_size_bytes = kGiB, .use_cte = true, .cte_python = "/nowhere"}),
                 CUDA_ERROR_NOT_SUPPORTED, "iowarp-core");
  EXPECT_NE(vmm.init({.va_size_bytes = SIZE_MAX / 2}), CUDA_SUCCESS);
  EXPECT_OK(vmm.init(config));
}

TEST_F(Manager, AFullHostLeavesPagesOnTheDevice) {
  config.max_host_bytes = 3 * kPage;
  ASSERT_OK(vmm.init(config));
  write(0, 5);
  EXPECT_REFUSED(vmm.evictRange(0, 5 * kPage), CUDA_ERROR_OUT_OF_MEMORY, "max_host_bytes");
  EXPECT_EQ(vmm.getMappedPageCount(), 2);
  EXPECT_TRUE(holds(0, 5));
  ASSERT_OK(vmm.destroy());

  setenv("VRAMGUARD_HOST_FLOOR", "100%", 1);
  ASSERT_OK(vmm.init(config));
  write(0, 1);
  EXPECT_REFUSED(vmm.evictPage(0), CUDA_ERROR_OUT_OF_MEMORY, "VRAMGUARD_HOST_FLOOR");
  EXPECT_TRUE(holds(0, 1));
}

}  // namespace
}  // namespace vramguard::vmm
