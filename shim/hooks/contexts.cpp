#include "shim/hooks/spill_handlers.hpp"

namespace vramguard::hooks {
namespace {

CUresult end_context(CUcontext context, Forward forward, FunctionRef<bool()> is_gone) {
  if (context == nullptr) return forward();
  CUresult status = CUDA_SUCCESS;
  Core& parts = core();
  // Each part that uses the context's streams or events keeps away from them during the call.
  const auto end = [&] {
    const bool has_ended = (status = forward()) == CUDA_SUCCESS && is_gone();
    if (has_ended) parts.lender.context_has_ended(context);
    return has_ended;
  };
  const auto past_fences = [&] { return parts.fences.while_context_may_end(context, end); };
  const auto past_spill = [&] {
    return parts.spill != nullptr ? parts.spill->while_context_may_end(context, past_fences) : past_fences();
  };
  if (!parts.failures.while_context_may_end(context, past_spill)) return status;
  parts.locator.context_ended();
  parts.accounts.table.remove_context(context);
  parts.accounts.graphs.context_ended(context);
  return status;
}

}  // namespace

CUresult DestroyContext::handle(const HookCall& /*call*/, PFN_cuCtxDestroy_v4000 real, CUcontext context) {
  return end_context(context, [&] { return real(context); }, [] { return true; });
}

// Only the current context can be detached, and the last detach takes it off the thread.
CUresult DetachContext::handle(const HookCall& /*call*/, PFN_cuCtxDetach_v2000 real, CUcontext context) {
  return end_context(
      context, [&] { return real(context); }, [&] { return core().driver.current_context() != context; });
}

CUresult GreenContext::handle(const HookCall& /*call*/, PFN_cuGreenCtxCreate_v12040 real, CUgreenCtx* green,
                              CUdevResourceDesc resources, CUdevice device, unsigned flags) {
  const CUresult status = real(green, resources, device, flags);
  CUcontext context = nullptr;
  if (status == CUDA_SUCCESS && core().driver.cuCtxFromGreenCtx(&context, *green) == CUDA_SUCCESS)
    core().locator.add_green_context(context, device);
  return status;
}

// It also releases the primary context, which may then end. Retaining the primary context here makes the two
// end one after the other.
CUresult GreenContext::handle(const HookCall& call, PFN_cuGreenCtxDestroy_v12040 real, CUgreenCtx green) {
  const Driver& driver = core().driver;
  CUcontext context = nullptr;
  CUcontext primary = nullptr;
  if (green == nullptr || driver.cuCtxFromGreenCtx(&context, green) != CUDA_SUCCESS) return real(green);
  const auto device = core().locator.device_of_green_context(context);
  if (!device || driver.cuDevicePrimaryCtxRetain(&primary, *device) != CUDA_SUCCESS) return real(green);

  const CUresult status = end_context(context, [&] { return real(green); }, [] { return true; });
  if (status == CUDA_SUCCESS) core().locator.remove_green_context(context);
  const InContext current(driver, primary);
  ReleasePrimaryContext::handle(call, driver.cuDevicePrimaryCtxRelease, *device);
  return status;
}

CUresult ReleasePrimaryContext::handle(const HookCall& /*call*/, PFN_cuDevicePrimaryCtxRelease_v11000 real,
                                       CUdevice device) {
  const Driver& driver = core().driver;
  return end_context(
      driver.primary_context(device), [&] { return real(device); },
      [&] { return !driver.primary_is_active(device); });
}

CUresult ResetPrimaryContext::handle(const HookCall& /*call*/, PFN_cuDevicePrimaryCtxReset_v11000 real,
                                     CUdevice device) {
  return end_context(
      core().driver.primary_context(device), [&] { return real(device); }, [] { return true; });
}

}  // namespace vramguard::hooks
