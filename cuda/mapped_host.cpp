#include "cuda/mapped_host.hpp"

namespace vramguard {

std::unique_ptr<MappedHost> MappedHost::create(const Driver& driver, CUdevice device, size_t bytes) {
  auto memory = std::make_unique<MappedHost>(driver, bytes);
  if (!memory->map_virtual(device) && !memory->pin()) return nullptr;
  return memory;
}

CUmemLocation MappedHost::location_near(const Driver& driver, CUdevice device) {
  return {CU_MEM_LOCATION_TYPE_HOST_NUMA,
          {std::max(0, driver.attribute(device, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID))}};
}

MappedHost::~MappedHost() {
  if (pinned_ != nullptr) {
    driver_.cuMemFreeHost(pinned_);
  } else if (address_ != 0) {
    driver_.cuMemUnmap(address_, bytes_);
    driver_.cuMemAddressFree(address_, bytes_);
    driver_.cuMemRelease(handle_);
  }
}

void MappedHost::context_was_destroyed() {
  if (pinned_ == nullptr) return;
  pinned_ = nullptr;
  address_ = 0;
}

bool MappedHost::map_virtual(CUdevice device) {
  if (driver_.attribute(device, CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0) {
    return false;
  }
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = location_near(driver_, device)};
  if (driver_.cuMemCreate(&handle_, bytes_, &properties, 0) != CUDA_SUCCESS) return false;

  // The device comes first. The host gets access too, at this address alone.
  access_ = {{
      {{CU_MEM_LOCATION_TYPE_DEVICE, {device}}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
      {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
  }};
  CUdeviceptr range = 0;
  const bool reserved = driver_.cuMemAddressReserve(&range, bytes_, kGranularity, 0, 0) == CUDA_SUCCESS;
  if (reserved && map(range, access_.size()) == CUDA_SUCCESS) {
    address_ = range;
    return true;
  }
  if (reserved) driver_.cuMemAddressFree(range, bytes_);
  driver_.cuMemRelease(handle_);
  return false;
}

CUresult MappedHost::map_at(CUdeviceptr address) const {
  return is_pinned() ? CUDA_ERROR_NOT_SUPPORTED : map(address, 1);
}

CUresult MappedHost::map(CUdeviceptr address, size_t accessors) const {
  CUresult status = driver_.cuMemMap(address, bytes_, 0, handle_, 0);
  if (status != CUDA_SUCCESS) return status;
  status = driver_.cuMemSetAccess(address, bytes_, access_.data(), accessors);
  if (status != CUDA_SUCCESS) driver_.cuMemUnmap(address, bytes_);
  return status;
}

bool MappedHost::pin() {
  void* memory = nullptr;
  constexpr unsigned kFlags = CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE;
  if (driver_.cuMemHostAlloc(&memory, bytes_, kFlags) != CUDA_SUCCESS) return false;
  pinned_ = memory;
  return driver_.cuMemHostGetDevicePointer(&address_, pinned_, 0) == CUDA_SUCCESS;
}

}  // namespace vramguard
