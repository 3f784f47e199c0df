// Conformance: ranges made of several handles, and what the driver says about an address or a pool.
#include "tests/cuda/device_fixture.hpp"

namespace vramguard {
namespace {

constexpr size_t kExtent = 4 * kMiB;
constexpr CUmemLocation kDevice{CU_MEM_LOCATION_TYPE_DEVICE, {0}};
constexpr CUmemLocation kHost{CU_MEM_LOCATION_TYPE_HOST_NUMA, {0}};
constexpr CUmemAccessDesc kAccess{kDevice, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

class Addresses : public DeviceTest {
 protected:
  static CUdeviceptr reserve(size_t bytes = 2 * kExtent) {
    CUdeviceptr address = 0;
    EXPECT_OK(cuMemAddressReserve(&address, bytes, kExtent, 0, 0));
    EXPECT_EQ(address % kExtent, 0);
    return address;
  }

  static CUmemGenericAllocationHandle create(CUmemLocation location) {
    const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUmemGenericAllocationHandle handle = 0;
    EXPECT_OK(cuMemCreate(&handle, kExtent, &properties, 0));
    return handle;
  }

  static void map(CUdeviceptr address, CUmemGenericAllocationHandle handle) {
    EXPECT_OK(cuMemMap(address, kExtent, 0, handle, 0));
    EXPECT_OK(cuMemSetAccess(address, kExtent, &kAccess, 1));
  }

  /// Device memory lies before the address, and host memory from it on.
  static CUdeviceptr new_seam(size_t reserved = 2 * kExtent) {
    const CUdeviceptr seam = reserve(reserved) + reserved - kExtent;
    map(seam - kExtent, create(kDevice));
    map(seam, create(kHost));
    return seam;
  }

  static uint64_t attribute(CUpointer_attribute which, CUdeviceptr address) {
    uint64_t value = 0;
    EXPECT_OK(cuPointerGetAttribute(&value, which, address));
    return value;
  }

  static std::pair<CUdeviceptr, size_t> range_of(CUdeviceptr address) {
    std::pair<CUdeviceptr, size_t> range;
    EXPECT_OK(cuMemGetAddressRange(&range.first, &range.second, address));
    return range;
  }
};

TEST_F(Addresses, AHandleShowsAtTwoAddresses) {
  for (const CUmemLocation location : {kDevice, kHost}) {
    const auto handle = create(location);
    const CUdeviceptr first = reserve();
    const CUdeviceptr second = reserve();
    map(first, handle);
    map(second, handle);
    ASSERT_OK(store(first + 8, 3, stream));
    ASSERT_OK(cuStreamSynchronize(stream));
    ASSERT_OK(cuMemUnmap(first, kExtent));
    EXPECT_EQ(load(second + 8), 3);
  }
}

TEST_F(Addresses, FillsAndCopiesCrossASeamInAHugeRange) {
#ifdef __SANITIZE_THREAD__
  const CUdeviceptr seam = new_seam(64 * kGiB);  // It leaves a program few addresses.
#else
  const CUdeviceptr seam = new_seam(1024 * kGiB);
#endif
  const CUdeviceptr copy = new_buffer();
  ASSERT_OK(cuMemsetD8Async(seam - 8, 1, 16, stream));
  ASSERT_OK(cuMemcpyDtoDAsync(copy, seam - 8, 16, stream));
  EXPECT_EQ(load(copy), 0x0101010101010101);
  EXPECT_EQ(load(copy + 8), 0x0101010101010101);
}

TEST_F(Addresses, EachMappingAnswersForItself) {
  const CUdeviceptr seam = new_seam();
  CUipcMemHandle shared{};
  unsigned long long flags = 0;
  EXPECT_EQ(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, seam - 8), CU_MEMORYTYPE_DEVICE);
  EXPECT_EQ(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, seam + 8), CU_MEMORYTYPE_HOST);
  EXPECT_EQ(attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, seam - 8), seam - kExtent);
  EXPECT_NE(cuIpcGetMemHandle(&shared, seam - kExtent), CUDA_SUCCESS);
  EXPECT_OK(cuMemGetAccess(&flags, &kDevice, seam));
  EXPECT_EQ(flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

TEST_F(Addresses, APlainBufferAnswersAsAWhole) {
  const CUdeviceptr address = new_buffer(kExtent);
  const unsigned on = 1;
  EXPECT_EQ(range_of(address + 8), std::pair(address, kExtent));
  EXPECT_EQ(attribute(CU_POINTER_ATTRIBUTE_CONTEXT, address + 8), reinterpret_cast<uintptr_t>(context));
  EXPECT_EQ(attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, address), 1);
  EXPECT_OK(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
  EXPECT_EQ(attribute(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address), 1);
  EXPECT_OK(cuMemFreeAsync(address, stream));
  EXPECT_OK(cuStreamSynchronize(stream));
}

TEST_F(Addresses, AnUnknownOneFailsOnlyTheSingleQuery) {
  CUpointer_attribute which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 1;
  void* output = &type;
  EXPECT_EQ(cuPointerGetAttribute(output, which, 0x1000), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuPointerGetAttributes(1, &which, &output, 0x1000));
  EXPECT_EQ(type, 0);
}

TEST_F(Addresses, APoolKeepsHighMarksUntilTheyAreReset) {
  CUdeviceptr address = 0;
  cuuint64_t zero = 0;
  EXPECT_OK(cuMemPoolSetAccess(pool, &kAccess, 1));
  ASSERT_OK(cuMemAllocAsync(&address, kExtent, stream));
  ASSERT_OK(cuMemFreeAsync(address, stream));
  ASSERT_OK(cuStreamSynchronize(stream));
  for (const auto mark : {CU_MEMPOOL_ATTR_USED_MEM_HIGH, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH}) {
    EXPECT_GE(pool_figure(mark), kExtent);
    EXPECT_OK(cuMemPoolSetAttribute(pool, mark, &zero));
    EXPECT_EQ(pool_figure(mark), 0);
  }
}

}  // namespace
}  // namespace vramguard
