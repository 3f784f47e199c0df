#include "tests/shim/ladder_fixture.hpp"

namespace vramguard {
namespace {

class KernelLoaderTest : public LadderTest {
 protected:
  /// Counts the calls that reach the driver.
  CUresult use(const char* symbol, uint64_t kernel) {
    NativeScope native{.name = "native"};
    const Override running(this_thread.native, &native);
    return core.kernel_loader.use({symbol, VRAMGUARD_CALLER()}, kernel, [&] {
      ++forwarded;
      return CUDA_SUCCESS;
    });
  }

  void fill_device() { new_buffer(driver.free_bytes().value_or(0)); }

  int forwarded = 0;
};

TEST_F(KernelLoaderTest, AFullDeviceRefusesOnlyWhatIsNotLoaded) {
  ASSERT_OK(use("cuKernelGetFunction", 1));
  ASSERT_OK(use("cuKernelGetAttribute", 2));
  fill_device();
  ASSERT_OK(core.kernel_loader.use({"cuLaunchKernel", VRAMGUARD_CALLER()}, 3, [] { return CUDA_SUCCESS; }));
  NativeScope native{.name = "native"};
  const Override running(this_thread.native, &native);
  // This one's code uses up the page that was set aside.
  ASSERT_OK(core.kernel_loader.use({"cuLaunchKernel", VRAMGUARD_CALLER()}, 4, [&] {
    fill_device();
    return CUDA_SUCCESS;
  }));
  EXPECT_OK(use("cuLaunchKernel", 1));
  EXPECT_EQ(use("cuLaunchKernel", 2), kOutOfMemory);
  EXPECT_EQ(forwarded, 3);
}

TEST_F(KernelLoaderTest, ThePageServesEveryKernelThatLeavesItFree) {
  core.kernel_loader.set_page_aside(0);
  fill_device();
  std::vector<std::jthread> threads(4);
  for (uint64_t index = 0; index < threads.size(); ++index) {
    threads[index] = std::jthread([&, index] {
      cuCtxSetCurrent(context);
      NativeScope native{.name = "native"};
      const Override running(this_thread.native, &native);
      for (uint64_t kernel = 20 * index; kernel < 20 * (index + 1); ++kernel) {
        EXPECT_OK(core.kernel_loader.use({"cuLaunchKernel", VRAMGUARD_CALLER()}, kernel, [&] {
          return driver.free_bytes().value_or(0) >= 2 * kMiB ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
        }));
      }
    });
  }
}

}  // namespace
}  // namespace vramguard
