#include "shim/kernels/kernel_loader.hpp"

namespace vramguard {

/// The driver takes memory for code in steps of this size.
constexpr size_t kCodePage = 2 * kMiB;
constexpr size_t kSureRoomForCode = 4 * kCodePage;

CUmemGenericAllocationHandle KernelLoader::take_page(CUdevice device) const {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, {device}}};
  CUmemGenericAllocationHandle page = 0;
  return driver.cuMemCreate(&page, kCodePage, &properties, 0) == CUDA_SUCCESS ? page : 0;
}

void KernelLoader::set_page_aside(CUdevice device) {
  auto& slot = pages_[index_of(device)];
  if (slot.load() != 0 || driver.attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0) return;
  const RelaxedCapture relaxed(driver);
  const CUmemGenericAllocationHandle page = take_page(device);
  if (CUmemGenericAllocationHandle none = 0; page != 0 && !slot.compare_exchange_strong(none, page))
    driver.cuMemRelease(page);
}

bool KernelLoader::give_up_page(CUdevice device) {
  const CUmemGenericAllocationHandle page = pages_[index_of(device)].exchange(0);
  return page != 0 && driver.cuMemRelease(page) == CUDA_SUCCESS;
}

// Code is outside the limit. The driver's free figure includes a few MiB that nothing can have, and leaves
// out managed memory, which gives way. So near the end only taking a page tells.
bool KernelLoader::has_room(CUdevice device) const {
  if (driver.free_bytes().value_or(SIZE_MAX) >= kSureRoomForCode ||
      driver.attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0)
    return true;
  const CUmemGenericAllocationHandle page = take_page(device);
  return page != 0 && driver.cuMemRelease(page) == CUDA_SUCCESS;
}

bool KernelLoader::may_load(const DriverCall& call, uint64_t kernel) {
  CUcontext context = driver.current_context();
  const std::scoped_lock lock(mutex_);
  return !used_.contains({kernel, context, nullptr}) && !used_.contains({kernel, context, call.symbol});
}

CUresult KernelLoader::use(const DriverCall& call, uint64_t kernel, Forward forward) {
  if (!may_load(call, kernel)) {
    const CUresult status = forward();
    return status == kOutOfMemory ? ladder_.retry(call, forward) : status;
  }
  const CUresult status = use_for_the_first_time(call, forward);
  const std::string_view symbol = call.symbol;
  const bool has_loaded = symbol.starts_with("cuLaunch") || symbol == "cuKernelGetFunction";
  CUcontext context = driver.current_context();
  if (const std::scoped_lock lock(mutex_); status == CUDA_SUCCESS)
    used_.emplace(kernel, context, has_loaded ? nullptr : call.symbol);
  return status;
}

CUresult KernelLoader::use_for_the_first_time(const DriverCall& call, Forward forward) {
  const CUdevice device = locator.device_of(nullptr);
  const bool is_native = this_thread.native != nullptr;
  std::unique_lock turn(turn_, std::defer_lock);
  const bool fits = [&] {
    const RelaxedCapture relaxed(driver);
    if (driver.free_bytes().value_or(SIZE_MAX) >= kSureRoomForCode) return true;
    turn.lock();
    const auto check = [&] { return has_room(device) ? CUDA_SUCCESS : kOutOfMemory; };
    return has_room(device) || (is_native && give_up_page(device)) ||
           (ladder_.make_room(device, nullptr) && has_room(device)) ||
           reclaimer.retry_after_eviction(device, 0, check) == CUDA_SUCCESS;
  }();
  if (!fits && is_native) {
    failures.fail_call(call);
    return kOutOfMemory;
  }
  CUresult status = forward();
  if (status == kOutOfMemory) {  // Its code is very large, or it is its threads' stacks that do not fit.
    has_failed_.store(true);
    status = ladder_.retry(call, forward);
  }
  if (status == CUDA_ERROR_UNKNOWN && has_failed_.load()) {
    config.log.write(
        LogLevel::error,
        "a kernel's code has found no room, and the driver will not load it until the process ends");
    failures.fail_call(call);
    status = kOutOfMemory;
  }
  if (is_native) set_page_aside(device);  // Code that found room in the driver's last page leaves ours free.
  return status;
}

void KernelLoader::forget_kernels() {
  const std::scoped_lock lock(mutex_);
  used_.clear();
}

void KernelLoader::context_ended(CUcontext context) {
  for (CUdevice device = 0, count = driver.device_count(); device < count; ++device) {
    if (!driver.primary_is_active(device)) give_up_page(device);
  }
  const std::scoped_lock lock(mutex_);
  std::erase_if(used_, [&](const auto& use) { return std::get<CUcontext>(use) == context; });
}

}  // namespace vramguard
