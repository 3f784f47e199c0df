#include "cli/doctor/trial.hpp"

#include "cuda/sim/kernels.hpp"

namespace vramguard::cli {
namespace {

using enum DeviceTrial::Outcome::Stage;

// One kernel, for a real driver and for the simulated one.
constexpr const char* kPtx = R"(
.version 7.0
.target sm_52
.address_size 64
.visible .entry add_one(.param .u64 address) {
  .reg .u32 %before;
  .reg .u64 %at;
  ld.param.u64 %at, [address];
  atom.add.u32 %before, [%at], 1;
  ret;
})";
void add_one(const uint64_t* parameters) { ++*reinterpret_cast<uint32_t*>(parameters[0]); }
constexpr std::array<sim::Kernel, 1> kSimulatedKernels{{{"add_one", add_one, 1}}};
constexpr sim::Image kSimulatedImage{.kernels = kSimulatedKernels};

}  // namespace

DeviceTrial::DeviceTrial(const Machine& machine, CUdevice device) : driver_(machine.driver), device_(device) {
  const void* image = machine.is_simulated ? static_cast<const void*>(&kSimulatedImage) : kPtx;
  CUmodule module = nullptr;
  if (driver_.cuModuleLoadData(&module, image) != CUDA_SUCCESS ||
      driver_.cuModuleGetFunction(&kernel_, module, "add_one") != CUDA_SUCCESS)
    kernel_ = nullptr;
}

DeviceTrial::Outcome DeviceTrial::use(CUdeviceptr address) const {
  constexpr uint32_t kMark = 0x5a17c0de;
  constexpr size_t kWords = MappedHost::kGranularity / sizeof kMark;
  CUdeviceptr last = address + (kWords - 1) * sizeof kMark;
  std::array<void*, 1> parameters{&last};
  uint32_t found = 0;
  CUresult status = driver_.cuMemsetD32Async(address, kMark, kWords, nullptr);
  if (status == CUDA_SUCCESS && kernel_ != nullptr)
    status = driver_.cuLaunchKernel(kernel_, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters.data(), nullptr);
  if (status == CUDA_SUCCESS) status = driver_.cuCtxSynchronize();
  if (status == CUDA_SUCCESS) status = driver_.cuMemcpyDtoH(&found, last, sizeof found);
  if (status != CUDA_SUCCESS) return {unusable, "using it gave " + driver_.describe(status)};
  if (found != kMark + (kernel_ != nullptr ? 1 : 0)) return {unusable, "it did not keep what was written"};
  return {worked, kernel_ != nullptr
                      ? "a kernel read and wrote it"
                      : "it was filled and read, though the driver loads no PTX to try a kernel"};
}

DeviceTrial::Outcome DeviceTrial::device_memory() const {
  if (driver_.attribute(device_, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0)
    return {unsupported, "the driver reports none"};
  const CUmemAllocationProp properties = memory_on(device_);
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t bytes = 0;
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr address = 0;
  CUresult status =
      driver_.cuMemGetAllocationGranularity(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  bytes = std::max(bytes, MappedHost::kGranularity);
  if (status == CUDA_SUCCESS) status = driver_.cuMemCreate(&memory, bytes, &properties, 0);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) return {full, "the device is too full to try it"};
  if (status == CUDA_SUCCESS) status = driver_.cuMemAddressReserve(&address, bytes, 0, 0, 0);
  if (status == CUDA_SUCCESS) status = driver_.cuMemMap(address, bytes, 0, memory, 0);
  if (status == CUDA_SUCCESS) status = driver_.cuMemSetAccess(address, bytes, &access, 1);
  if (status != CUDA_SUCCESS)
    return {refused, "the driver reports it, but answers " + driver_.describe(status)};
  return use(address);
}

DeviceTrial::Outcome DeviceTrial::host_located_memory() {
  constexpr size_t kBytes = MappedHost::kGranularity;
  host_ = MappedHost::create(driver_, device_, kBytes);
  if (driver_.attribute(device_, CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0)
    return {unsupported, "the driver reports none"};
  if (host_ == nullptr || host_->is_pinned())
    return {refused, "the driver reports it, but refuses to give any"};
  CUdeviceptr address = 0;
  CUresult status = driver_.cuMemAddressReserve(&address, kBytes, kBytes, 0, 0);
  if (status == CUDA_SUCCESS) status = host_->map_at(address);
  if (status != CUDA_SUCCESS) return {unusable, "mapping it a second time gave " + driver_.describe(status)};
  return use(address);
}

}  // namespace vramguard::cli
