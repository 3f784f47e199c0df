#include "shim/hooks/spill_handlers.hpp"
#include "shim/ladder/ladder.hpp"

namespace vramguard::hooks {
namespace {

CUresult end_context(CUcontext context, Forward forward, FunctionRef<bool()> is_gone) {
  if (context == nullptr) return forward();
  CUresult status = CUDA_SUCCESS;
  ladder().while_context_may_end(context, [&] {
    status = forward();
    return status == CUDA_SUCCESS && is_gone();
  });
  return status;
}

}  // namespace

CUresult CreateContext::create(const HookCall& call, CUcontext* context, Forward forward) {
  return Retry::handle(call, [&] { return ladder().spill->create_context(context, forward); });
}

CUresult DestroyContext::handle(const HookCall& /*call*/, PFN_cuCtxDestroy_v4000 real, CUcontext context) {
  return end_context(context, [&] { return real(context); }, [] { return true; });
}

// Only the current context can be detached, and the last detach takes it off the thread.
CUresult DetachContext::handle(const HookCall& /*call*/, PFN_cuCtxDetach_v2000 real, CUcontext context) {
  return end_context(
      context, [&] { return real(context); }, [&] { return ladder().driver.current_context() != context; });
}

CUresult GreenContext::handle(const HookCall& /*call*/, PFN_cuGreenCtxCreate_v12040 real, CUgreenCtx* green,
                              CUdevResourceDesc resources, CUdevice device, unsigned flags) {
  const CUresult status = real(green, resources, device, flags);
  CUcontext context = nullptr;
  if (status == CUDA_SUCCESS && ladder().driver.cuCtxFromGreenCtx(&context, *green) == CUDA_SUCCESS)
    ladder().locator.add_green_context(context, device);
  return status;
}

// It also releases the primary context, which may then end. A reference of our own parts the two endings.
CUresult GreenContext::handle(const HookCall& call, PFN_cuGreenCtxDestroy_v12040 real, CUgreenCtx green) {
  const Driver& driver = ladder().driver;
  CUcontext context = nullptr;
  CUcontext primary = nullptr;
  if (green == nullptr || driver.cuCtxFromGreenCtx(&context, green) != CUDA_SUCCESS) return real(green);
  const auto device = ladder().locator.device_of_green_context(context);
  if (!device || driver.cuDevicePrimaryCtxRetain(&primary, *device) != CUDA_SUCCESS) return real(green);

  const CUresult status = end_context(context, [&] { return real(green); }, [] { return true; });
  if (status == CUDA_SUCCESS) ladder().locator.remove_green_context(context);
  const InContext current(driver, primary);
  ReleasePrimaryContext::handle(call, driver.cuDevicePrimaryCtxRelease, *device);
  return status;
}

CUresult ReleasePrimaryContext::handle(const HookCall& /*call*/, PFN_cuDevicePrimaryCtxRelease_v11000 real,
                                       CUdevice device) {
  const Driver& driver = ladder().driver;
  return end_context(
      driver.primary_context(device), [&] { return real(device); },
      [&] { return !driver.primary_is_active(device); });
}

CUresult ResetPrimaryContext::handle(const HookCall& /*call*/, PFN_cuDevicePrimaryCtxReset_v11000 real,
                                     CUdevice device) {
  return end_context(
      ladder().driver.primary_context(device), [&] { return real(device); }, [] { return true; });
}

}  // namespace vramguard::hooks
