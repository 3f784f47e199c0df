#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "common/sizes.hpp"
#include "tests/vmm/pages.hpp"
#include "vmm/vmm.hpp"

#define ASSERT_OK(call) ASSERT_EQ(call, CUDA_SUCCESS) << GpuVirtualMemoryManager::getLastError()
#define EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS) << GpuVirtualMemoryManager::getLastError()
#define EXPECT_REFUSED(call, code, words) \
  EXPECT_EQ(call, code);                  \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, words, GpuVirtualMemoryManager::getLastError())

namespace vramguard::vmm {

constexpr size_t kPage = 2 * kMiB;

class ManagerTest : public testing::Test {
 protected:
  void TearDown() override {
    vmm.destroy(false);
    std::filesystem::remove_all(folder);
  }

  void write(size_t first, size_t count, uint64_t version = 0) {
    for (size_t page = first; page < first + count; ++page) {
      ASSERT_OK(vmm.touchPageAsync(page));
      patterns.write(vmm.getPagePtr(page), vmm.getPageSize(), key_of(page, version), vmm.getComputeStream());
    }
  }

  bool holds(size_t first, size_t count, uint64_t version = 0) {
    const uint64_t before = patterns.wrong_words();
    for (size_t page = first; page < first + count; ++page) {
      if (vmm.touchPageAsync(page) != CUDA_SUCCESS) return false;
      patterns.check(vmm.getPagePtr(page), vmm.getPageSize(), key_of(page, version), vmm.getComputeStream());
    }
    return patterns.wrong_words() == before;
  }

  const Patterns patterns;
  const std::string folder = testing::TempDir() + "page store " + std::to_string(getpid());
  GpuVmmConfig config{.va_size_bytes = kGiB};
  GpuVirtualMemoryManager vmm;
};

}  // namespace vramguard::vmm
