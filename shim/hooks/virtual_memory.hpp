#pragma once

#include "cuda/location.hpp"
#include "shim/hooks/handlers.hpp"

namespace vramguard::hooks {

inline CUresult after_release(CUresult status) {
  if (core().host_budget.backing_for_program > 0) core().spill->totals.recount_host_backed(0);
  return status;
}

struct Virtual {
  using Handle = CUmemGenericAllocationHandle;
  static CUresult handle(const HookCall& call, PFN_cuMemCreate_v10020 real, Handle* memory, size_t bytes,
                         const CUmemAllocationProp* properties, unsigned long long flags) {
    if (memory == nullptr || properties == nullptr || bytes == 0)
      return real(memory, bytes, properties, flags);
    Request request{.bytes = bytes, .kind = Kind::vmm, .place = Place::host, .caller = call.caller};
    request.device = device_charged_for(core().driver, properties->location);
    if (const auto device = request.device) {  // NCCL also makes host memory this way.
      if (*device < 0 || *device >= core().driver.device_count())
        return real(memory, bytes, properties, flags);
      request.place = Place::device;
    }
    const auto create_on_host = [&] {
      const CUmemAllocationProp on_host{
          .type = properties->type,
          .requestedHandleTypes = properties->requestedHandleTypes,
          .location = MappedHost::location_near(core().driver, request.device.value_or(0))};
      return real(memory, bytes, &on_host, flags);
    };
    const Forward stand_in = create_on_host;
    request.on_host = &stand_in;
    return core().ladder.allocate(request, memory,
                                  [&](size_t& /*taken*/) { return real(memory, bytes, properties, flags); });
  }

  static CUresult handle(const HookCall& /*call*/, PFN_cuMemRetainAllocationHandle_v11000 real,
                         Handle* memory, void* inside) {
    const auto& spill = core().spill;  // To the program its memory is plain, and has no handle.
    if (spill != nullptr && spill->allocator.owns(reinterpret_cast<CUdeviceptr>(inside)))
      return CUDA_ERROR_INVALID_VALUE;
    const CUresult status = real(memory, inside);
    if (status == CUDA_SUCCESS)
      core().accounts.virtual_memory.retained(*memory, reinterpret_cast<CUdeviceptr>(inside));
    return status;
  }

  static CUresult handle(const HookCall& /*call*/, PFN_cuMemRelease_v10020 real, Handle memory) {
    return after_release(core().accounts.virtual_memory.release(memory, [&] { return real(memory); }));
  }

  static CUresult handle(const HookCall& /*call*/, PFN_cuMemMap_v10020 real, CUdeviceptr address,
                         size_t bytes, size_t offset, Handle memory, unsigned long long flags) {
    const CUresult status = real(address, bytes, offset, memory, flags);
    if (status == CUDA_SUCCESS) core().accounts.virtual_memory.mapped(address, bytes, memory);
    return status;
  }

  static CUresult handle(const HookCall& /*call*/, PFN_cuMemUnmap_v10020 real, CUdeviceptr address,
                         size_t bytes) {
    return after_release(
        core().accounts.virtual_memory.unmap(address, bytes, [&] { return real(address, bytes); }));
  }
};

}  // namespace vramguard::hooks
