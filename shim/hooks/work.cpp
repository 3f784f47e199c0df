// Work on its way to the device, when spill is on.
#include "shim/core/core.hpp"
#include "shim/hooks/spill_handlers.hpp"

namespace vramguard::hooks {

CUresult Launch::placed(const HookCall& call, const spill::KernelCall& kernel, Forward forward) {
  spill::KernelCall named = kernel;
  named.stream = call.name_of(kernel.stream);
  return Retry::handle(call, [&] { return core().spill->launch(named, forward); });
}

CUresult submit_past_spill(Forward forward) { return core().spill->submit(forward); }

void before_transfer(const std::array<CUdeviceptr, 2>& addresses, size_t bytes, CUstream stream) {
  core().spill->before_copy(addresses, bytes, stream);
}

void UnloadCode::forget() { core().spill->before_code_is_unloaded(); }

CUresult Synchronize::then_tend(CUresult status) {
  if (status == CUDA_SUCCESS) core().spill->after_synchronize();
  return status;
}

}  // namespace vramguard::hooks
