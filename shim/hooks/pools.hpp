#pragma once

#include "shim/hooks/handlers.hpp"

namespace vramguard::hooks {

struct DestroyPool {
  static CUresult handle(const HookCall& /*call*/, PFN_cuMemPoolDestroy_v11020 /*real*/, CUmemoryPool pool) {
    collect_retired();
    if (const auto& spill = core().spill) spill->pools.forget(pool);
    return core().accounts.pools.destroy(pool);
  }

  /// Finishes the destruction of pools whose last buffers have been freed since.
  static void collect_retired() {
    Core& process = core();
    if (process.accounts.pools.any_is_retired() && !process.captures.any())
      process.accounts.pools.collect_retired();
  }
};

struct LearnPool {
  static CUresult handle(const HookCall& /*call*/, PFN_cuMemPoolCreate_v11020 real, CUmemoryPool* pool,
                         const CUmemPoolProps* properties) {
    DestroyPool::collect_retired();
    const CUresult status = real(pool, properties);
    if (status != CUDA_SUCCESS) return status;
    Pools::Supply supply = core().accounts.pools.supply_at(properties->location, properties->allocType);
    supply.created_at = properties->location;
    supply.is_special = supply.is_special || properties->handleTypes != CU_MEM_HANDLE_TYPE_NONE ||
                        properties->maxSize != 0 || properties->usage != 0;
    core().accounts.pools.add(*pool, supply);
    return status;
  }

  static CUresult handle(const HookCall& /*call*/, PFN_cuDeviceGetMemPool_v11020 real, CUmemoryPool* pool,
                         CUdevice device) {
    const CUresult status = real(pool, device);
    if (status == CUDA_SUCCESS) core().accounts.pools.add(*pool, {.device = device});
    return status;
  }

  static CUresult handle(const HookCall& /*call*/, PFN_cuMemGetMemPool_v13000 real, CUmemoryPool* pool,
                         CUmemLocation* location, CUmemAllocationType type) {
    const CUresult status = real(pool, location, type);
    Pools& pools = core().accounts.pools;
    if (status == CUDA_SUCCESS) pools.add(*pool, pools.supply_at(*location, type));
    return status;
  }
};

struct ReadPool : ForSpill {
  static CUresult handle(const HookCall& /*call*/, PFN_cuMemPoolGetAttribute_v11020 real, CUmemoryPool pool,
                         CUmemPool_attribute which, void* value) {
    const CUresult status = real(pool, which, value);
    const uint64_t ours = status == CUDA_SUCCESS ? core().spill->pools.figure(pool, which) : 0;
    if (ours > 0) *static_cast<cuuint64_t*>(value) += ours;
    return status;
  }
};

struct ChangePool : ForSpill {
  static CUresult handle(const HookCall& /*call*/, PFN_cuMemPoolSetAttribute_v11020 real, CUmemoryPool pool,
                         CUmemPool_attribute which, void* value) {
    const CUresult status = real(pool, which, value);
    if (status == CUDA_SUCCESS) core().spill->pools.attribute_was_set(pool, which);
    return status;
  }

  static CUresult handle(const HookCall& /*call*/, PFN_cuMemPoolTrimTo_v11020 real, CUmemoryPool pool,
                         size_t keep) {
    const CUresult status = real(pool, keep);
    const auto device = core().accounts.pools.supply_of(pool).device;
    if (status == CUDA_SUCCESS && device) core().spill->deallocator.trim(*device);
    return status;
  }
};

}  // namespace vramguard::hooks
