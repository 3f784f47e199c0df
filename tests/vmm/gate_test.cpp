// Order and asynchrony on a real device, whose copies are otherwise too quick to catch. A kernel holds the
// compute stream until the test lets it go.
#include "tests/vmm/manager_fixture.hpp"

namespace vramguard::vmm {
namespace {

// It gives up after five seconds, and then writes 2 to the word that it waits on.
constexpr const char* kGatePtx = R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry gate(.param .u64 word) {
  .reg .u32 %open; .reg .u64 %word, %end, %now; .reg .pred %p;
  ld.param.u64 %word, [word]; mov.u64 %end, %globaltimer; add.u64 %end, %end, 5000000000;
again:
  ld.volatile.u32 %open, [%word]; setp.ne.u32 %p, %open, 0; @%p ret;
  mov.u64 %now, %globaltimer; setp.lt.u64 %p, %now, %end; @%p bra again;
  st.volatile.u32 [%word], 2;
  ret;
})";

using Gate = ManagerTest;

TEST_F(Gate, QueuedCallsReturnWhileTheirCopiesStillWaitForAKernel) {
  CUmodule module = nullptr;
  CUfunction gate = nullptr;
  void* memory = nullptr;
  ASSERT_OK(cuModuleLoadData(&module, kGatePtx));
  ASSERT_OK(cuModuleGetFunction(&gate, module, "gate"));
  ASSERT_OK(cuMemHostAlloc(&memory, sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP));
  volatile int& word = *static_cast<int*>(memory);
  word = 0;
  ASSERT_OK(vmm.init(config));
  ASSERT_OK(vmm.reserveHost(2 * kPage));
  write(0, 2, 1);
  ASSERT_OK(vmm.evictPage(1));

  CUstream stream = vmm.getComputeStream();
  std::array<void*, 1> parameters{static_cast<void*>(&memory)};
  ASSERT_OK(cuLaunchKernel(gate, 1, 1, 1, 1, 1, 1, 0, stream, parameters.data(), nullptr));
  patterns.write(vmm.getPagePtr(0), kPage, key_of(0, 2), stream);
  EXPECT_OK(vmm.evictPageAsync(0));
  EXPECT_EQ(int{word}, 0) << "evictPageAsync waited";
  EXPECT_OK(vmm.touchPageAsync(1));
  EXPECT_EQ(int{word}, 0) << "touchPageAsync waited";
  EXPECT_EQ(cuStreamQuery(vmm.getTransferStream()), CUDA_ERROR_NOT_READY);
  patterns.check(vmm.getPagePtr(1), kPage, key_of(1, 1), stream);
  word = 1;

  ASSERT_OK(vmm.syncTransfer());
  EXPECT_TRUE(vmm.isEvictedToHost(0) && holds(0, 1, 2));
  EXPECT_EQ(patterns.wrong_words(), 0);
}

}  // namespace
}  // namespace vramguard::vmm
