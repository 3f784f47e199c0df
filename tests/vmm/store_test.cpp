// The store on disk, through the public class.
#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "common/text.hpp"
#include "tests/vmm/manager_fixture.hpp"

namespace vramguard::vmm {
namespace {

class Store : public ManagerTest {
 protected:
  void SetUp() override {
    config.store_path = folder;
    config.max_host_bytes = 2 * kPage;
    ASSERT_OK(vmm.init(config));
    write(0, 6);
    ASSERT_OK(vmm.evictRange(0, 4 * kPage));
    ASSERT_OK(vmm.destroy());
  }

  void flip(const char* file, std::streamoff offset, int bits = 1) const {
    std::fstream stream(folder + file, std::ios::in | std::ios::out | std::ios::binary);
    stream.seekg(offset);
    const int byte = stream.get();
    stream.seekp(offset).put(static_cast<char>(byte ^ bits));
  }
};

TEST_F(Store, PagesFromEveryTierAreFoundAgain) {
  ASSERT_OK(vmm.init(config));
  EXPECT_TRUE(vmm.isEvictedToHost(5));
  EXPECT_EQ(vmm.getEvictedPageCount(), 6);
  EXPECT_TRUE(holds(0, 6));
}

TEST_F(Store, OnlyAFlushChangesIt) {
  ASSERT_OK(vmm.init(config));
  write(0, 3, 1);
  ASSERT_OK(vmm.discardRange(5 * kPage, kPage));
  ASSERT_OK(vmm.flush());
  write(0, 6, 2);
  ASSERT_OK(vmm.evictRange(0, kGiB));
  ASSERT_OK(vmm.destroy(false));
  ASSERT_OK(vmm.init(config));
  EXPECT_EQ(vmm.getEvictedPageCount(), 5);
  EXPECT_TRUE(holds(0, 3, 1) && holds(3, 2, 0));
}

TEST_F(Store, ItReusesItsSlots) {
  ASSERT_OK(vmm.init(config));
  for (uint64_t version = 1; version < 6; ++version) {
    write(0, 6, version);
    ASSERT_OK(vmm.flush());
  }
  EXPECT_EQ(std::filesystem::file_size(folder + "/pages"), 12 * kPage);
}

TEST_F(Store, ASecondWriterIsRefused) {
  GpuVirtualMemoryManager second;
  ASSERT_OK(vmm.init(config));
  EXPECT_REFUSED(second.init(config), CUDA_ERROR_ALREADY_ACQUIRED, folder + "' is open in another pager");
  ASSERT_OK(vmm.destroy());
  EXPECT_OK(second.init(config));
}

TEST_F(Store, ADamagedPageIsNamedAndNeverMapped) {
  flip("/pages", kPage + 12345);
  std::filesystem::resize_file(folder + "/pages", 6 * kPage - 1);
  ASSERT_OK(vmm.init(config));
  EXPECT_REFUSED(vmm.touchPage(1), CUDA_ERROR_ILLEGAL_STATE,
                 "page 1 in the store at '" + folder + "' is damaged");
  EXPECT_REFUSED(vmm.touchPage(5), CUDA_ERROR_ILLEGAL_STATE, "page 5: ");
  EXPECT_EQ(vmm.getMappedPageCount(), 0);
  EXPECT_TRUE(holds(0, 1) && holds(2, 3));
  ASSERT_OK(vmm.discardRange(kPage, kPage));
  EXPECT_OK(vmm.touchPage(1));
}

TEST_F(Store, AnotherPageSizeASmallerRangeAndANewerFormatAreNamedAndLeftAlone) {
  EXPECT_REFUSED(vmm.init({.va_size_bytes = kGiB, .page_size = 2 * kPage, .store_path = folder}),
                 CUDA_ERROR_INVALID_VALUE, "page_size of 2097152, not 4194304");
  EXPECT_REFUSED(vmm.init({.va_size_bytes = 2 * kPage, .store_path = folder}), CUDA_ERROR_INVALID_VALUE,
                 "has page 2");
  flip("/index", 8, 3);
  EXPECT_REFUSED(vmm.init(config), CUDA_ERROR_NOT_SUPPORTED, "has format 2");
  flip("/index", 8, 3);
  ASSERT_OK(vmm.init(config));
  EXPECT_TRUE(holds(0, 6));
}

TEST_F(Store, AnyChangeToTheIndexIsNoticed) {
  const auto size = static_cast<std::streamoff>(std::filesystem::file_size(folder + "/index"));
  for (std::streamoff offset = 0; offset < size; ++offset) {
    flip("/index", offset);
    EXPECT_NE(vmm.init(config), CUDA_SUCCESS) << offset;
    flip("/index", offset);
  }
  for (const int cut : {100, 7, 0}) {
    std::filesystem::resize_file(folder + "/index", cut);
    EXPECT_REFUSED(vmm.init(config), CUDA_ERROR_ILLEGAL_STATE, "damaged");
  }
  std::filesystem::remove(folder + "/index");
  EXPECT_REFUSED(vmm.init(config), CUDA_ERROR_INVALID_VALUE, "has no index");
  EXPECT_EQ(std::filesystem::file_size(folder + "/pages"), 6 * kPage);
}

TEST_F(Store, AFullDiskLosesNothing) {
  ASSERT_OK(vmm.init(config));
  write(6, 6);
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit sizes{7 * kPage + 1000, RLIM_INFINITY};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &sizes), 0);
  EXPECT_REFUSED(vmm.evictRange(0, kGiB), CUDA_ERROR_OUT_OF_MEMORY, "cannot write");
  EXPECT_REFUSED(vmm.destroy(), CUDA_ERROR_OUT_OF_MEMORY, "cannot write");
  sizes.rlim_cur = RLIM_INFINITY;
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &sizes), 0);
  ASSERT_OK(vmm.destroy());
  ASSERT_OK(vmm.init(config));
  EXPECT_TRUE(holds(0, 12));
}

// Made from the format's description, with checksums from libxxhash.
TEST_F(Store, FormatOneOpens) {
  const std::array<uint64_t, 10> words{
      0x0a73656761706776, 1, kPage, 1, 7, 0, 0x549184d2a851a36c, 0x11e75fd9127e36e3, 0xb6343f3101924fa2,
      0x8341e8112344760e};
  std::ofstream(folder + "/index").write(reinterpret_cast<const char*>(words.data()), sizeof words);
  std::ofstream(folder + "/pages") << std::string(kPage, 'x');
  ASSERT_OK(vmm.init(config));
  ASSERT_OK(vmm.touchPage(7));
  char last = 0;
  ASSERT_OK(cuMemcpyDtoH(&last, vmm.getPagePtr(8) - 1, 1));
  EXPECT_EQ(last, 'x');
}

}  // namespace
}  // namespace vramguard::vmm
