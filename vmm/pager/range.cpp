#include "vmm/pager/range.hpp"

#include "common/format.hpp"
#include "vmm/engine/frames.hpp"

namespace vramguard::vmm {

Status Range::open(const GpuVmmConfig& config) {
  VRAMGUARD_TRY(check(driver_, driver_.cuInit(0), "the CUDA driver does not start"));
  device_ = config.device;
  if (device_ < 0 || device_ >= driver_.device_count()) {
    return {CUDA_ERROR_INVALID_DEVICE,
            formatted("there is no device {}: the driver has {}", device_, driver_.device_count())};
  }
  if (driver_.attribute(device_, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0) {
    return {CUDA_ERROR_NOT_SUPPORTED, formatted("device {} has no virtual memory management", device_)};
  }
  VRAMGUARD_TRY(check(driver_, driver_.cuDevicePrimaryCtxRetain(&context, device_),
                      "cannot start the device's context"));
  const InContext current(driver_, context);

  size_t granularity = 0;
  VRAMGUARD_TRY(Frames(driver_, device_).granularity(granularity));
  if (config.page_size % granularity != 0) {
    return {CUDA_ERROR_INVALID_VALUE, formatted("page_size {} is no multiple of the device's granularity, {}",
                                                config.page_size, granularity)};
  }
  if (config.va_size_bytes > SIZE_MAX - config.page_size) {
    return {CUDA_ERROR_INVALID_VALUE, formatted("va_size_bytes {} overflows in whole pages of {}",
                                                config.va_size_bytes, config.page_size)};
  }
  page_size = config.page_size;
  pages = (config.va_size_bytes + page_size - 1) / page_size;
  VRAMGUARD_TRY(check(driver_, driver_.cuMemAddressReserve(&base, pages * page_size, 0, 0, 0),
                      "cannot reserve va_size_bytes of addresses"));
  // Both take turns with the default stream, where ported code may also use its pages.
  for (CUstream* stream : {&transfer, &compute}) {
    VRAMGUARD_TRY(
        check(driver_, driver_.cuStreamCreate(stream, CU_STREAM_DEFAULT), "cannot create a stream"));
  }
  return {};
}

Range::~Range() {
  if (context == nullptr) return;
  {
    const InContext current(driver_, context);
    for (CUstream stream : {transfer, compute}) {
      if (stream != nullptr) driver_.cuStreamDestroy(stream);
    }
    if (base != 0) driver_.cuMemAddressFree(base, pages * page_size);
  }
  driver_.cuDevicePrimaryCtxRelease(device_);
}

}  // namespace vramguard::vmm
