// Linear memory. Null outputs and zero sizes go straight to the driver, so that its own answers to them are
// kept.
#pragma once

#include "shim/hooks/pools.hpp"
#include "shim/warp/allocators.hpp"

namespace vramguard::hooks {

inline constexpr size_t kUsualPitch = 512;

inline Request request_for(const HookCall& call, size_t bytes, Kind kind) {
  return {.bytes = bytes, .kind = kind, .caller = call.caller, .library = this_thread.allocating_for};
}

/// `*memory` is read once `forward` has succeeded.
inline CUresult pin(const HookCall& call, void* const* memory, size_t bytes, Forward forward,
                    const void* registers = nullptr) {
  if (memory == nullptr || bytes == 0) return forward();
  Request request = request_for(call, bytes, Kind::pinned);
  request.place = Place::host;
  request.registers = registers;
  CUdeviceptr address = 0;
  return core().ladder.allocate(request, &address, [&](size_t& /*taken*/) {
    const CUresult status = forward();
    if (status == CUDA_SUCCESS) address = reinterpret_cast<CUdeviceptr>(*memory);
    return status;
  });
}

struct Allocate {
  static CUresult handle(const HookCall& call, PFN_cuMemAlloc_v3020 real, CUdeviceptr* address,
                         size_t bytes) {
    if (address == nullptr || bytes == 0) return real(address, bytes);
    Request request = request_for(call, bytes, Kind::plain);
    request.substitutable = true;
    return core().ladder.allocate(request, address, [&](size_t& /*taken*/) { return real(address, bytes); });
  }

  static CUresult handle(const HookCall& call, PFN_cuMemAllocPitch_v3020 real, CUdeviceptr* address,
                         size_t* pitch, size_t width, size_t height, unsigned element_bytes) {
    size_t bytes = 0;
    if (address == nullptr || pitch == nullptr ||
        __builtin_mul_overflow(round_up(width, kUsualPitch), height, &bytes) || bytes == 0) {
      return real(address, pitch, width, height, element_bytes);
    }
    Request request = request_for(call, bytes, Kind::plain);
    request.is_movable = element_bytes == 4 || element_bytes == 8 || element_bytes == 16;
    const CUresult served = core().ladder.allocate(request, address, [&](size_t& taken) {
      const CUresult status = real(address, pitch, width, height, element_bytes);
      if (status == CUDA_SUCCESS) taken = *pitch * height;
      return status;
    });
    if (served == CUDA_SUCCESS && core().spill != nullptr && core().spill->allocator.owns(*address))
      *pitch = round_up(width, kUsualPitch);
    return served;
  }

  static CUresult handle(const HookCall& call, PFN_cuMemAllocAsync_v11020 real, CUdeviceptr* address,
                         size_t bytes, CUstream stream) {
    if (address == nullptr || bytes == 0) return real(address, bytes, stream);
    Request request = request_for(call, bytes, Kind::pool);
    request.stream = call.name_of(stream);
    request.substitutable = true;
    return core().ladder.allocate(request, address,
                                  [&](size_t& /*taken*/) { return real(address, bytes, stream); });
  }

  static CUresult handle(const HookCall& call, PFN_cuMemAllocFromPoolAsync_v11020 real, CUdeviceptr* address,
                         size_t bytes, CUmemoryPool pool, CUstream stream) {
    if (address == nullptr || bytes == 0) return real(address, bytes, pool, stream);
    const Pools::Supply supply = core().accounts.pools.supply_of(pool);
    Request request = request_for(call, bytes, supply.kind);
    request.place = supply.place;
    request.stream = call.name_of(stream);
    request.pool = pool;
    request.device = supply.device;
    request.is_movable = supply.device.has_value();
    return core().ladder.allocate(request, address,
                                  [&](size_t& /*taken*/) { return real(address, bytes, pool, stream); });
  }
};

struct AllocateManaged {
  static CUresult handle(const HookCall& call, PFN_cuMemAllocManaged_v6000 real, CUdeviceptr* address,
                         size_t bytes, unsigned flags) {
    if (address == nullptr || bytes == 0) return real(address, bytes, flags);
    return core().ladder.allocate(request_for(call, bytes, Kind::managed), address,
                                  [&](size_t& /*taken*/) { return real(address, bytes, flags); });
  }
};

struct Free {
  static CUresult handle(const HookCall& /*call*/, PFN_cuMemFree_v3020 real, CUdeviceptr address) {
    if (!warp::may_free(address)) return CUDA_SUCCESS;
    const CUresult status = core().ladder.free(address, nullptr, [&] { return real(address); });
    DestroyPool::collect_retired();
    return status;
  }

  static CUresult handle(const HookCall& call, PFN_cuMemFreeAsync_v11020 real, CUdeviceptr address,
                         CUstream stream) {
    if (!warp::may_free(address)) return CUDA_SUCCESS;
    return core().ladder.free(address, call.name_of(stream), [&] { return real(address, stream); });
  }
};

struct Pin {
  template <class Real, class... Flags>
  static CUresult handle(const HookCall& call, Real real, void** memory, size_t bytes, Flags... flags) {
    return pin(call, memory, bytes, [&] { return real(memory, bytes, flags...); });
  }

  static CUresult handle(const HookCall& call, PFN_cuMemHostRegister_v6050 real, void* memory, size_t bytes,
                         unsigned flags) {
    return pin(call, &memory, bytes, [&] { return real(memory, bytes, flags); }, memory);
  }
};

struct Unpin {
  static CUresult handle(const HookCall& /*call*/, PFN_cuMemFreeHost_v2000 real, void* memory) {
    return core().ladder.free(reinterpret_cast<CUdeviceptr>(memory), nullptr, [&] { return real(memory); });
  }
};

}  // namespace vramguard::hooks
