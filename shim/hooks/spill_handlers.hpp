// The handlers of calls that only spill needs to see. With spill off, no lookup is answered with their hooks.
#pragma once

#include <bit>

#include "shim/hooks/work_handlers.hpp"

namespace vramguard::hooks {

struct ForSpill {};

/// A call that looks addresses up, and queues no work. It only has to keep clear of moves.
struct LookUp : ForSpill {
  template <class Real, class... Args>
  static CUresult handle(const HookCall& /*call*/, Real real, Args... args) {
    return submit_through_spill([&] { return real(args...); });
  }
};

struct RetryForSpill : ForSpill, Retry {};

struct UnloadCode : ForSpill {
  template <class Real, class Code>
  static CUresult handle(const HookCall& /*call*/, Real real, Code code) {
    core().spill->access.arguments.forget();
    return real(code);
  }
};

struct CreateContext : ForSpill {
  template <class Real, class... Rest>
  static CUresult handle(const HookCall& call, Real real, CUcontext* context, Rest... rest) {
    const auto create = [&] { return real(context, rest...); };
    return Retry::handle(call, [&] { return core().spill->create_context(context, create); });
  }
};

struct ForgetGraph : ForSpill {
  static CUresult handle(const HookCall& call, PFN_cuGraphDestroy_v10000 real, CUgraph graph);
};

struct DescribePointer : ForSpill {
  static CUresult handle(const HookCall& call, PFN_cuPointerGetAttribute_v4000 real, void* value,
                         CUpointer_attribute which, CUdeviceptr address);
  static CUresult handle(const HookCall& call, PFN_cuPointerGetAttributes_v7000 real, unsigned count,
                         CUpointer_attribute* which, void** values, CUdeviceptr address);
  static CUresult handle(const HookCall& call, PFN_cuMemGetAddressRange_v3020 real, CUdeviceptr* base,
                         size_t* bytes, CUdeviceptr address);
};

struct ExportPointer : ForSpill {
  static CUresult handle(const HookCall& call, PFN_cuPointerSetAttribute_v6000 real, const void* value,
                         CUpointer_attribute which, CUdeviceptr address);
  static CUresult handle(const HookCall& call, PFN_cuMemGetHandleForAddressRange_v11070 real, void* handle,
                         CUdeviceptr address, size_t bytes, CUmemRangeHandleType type,
                         unsigned long long flags);
  static CUresult handle(const HookCall& call, PFN_cuIpcGetMemHandle_v4010 real, CUipcMemHandle* handle,
                         CUdeviceptr address);
};

/// Gives the pages behind an address a second one, for multicast or a fabric. That would not follow a move.
struct BindAddress : ForSpill {
  template <class Real, class... Args>
  static CUresult handle(const HookCall& /*call*/, Real real, Args... args) {
    const auto address =
        std::get<sizeof...(args) - 3>(std::tuple(args...));  // Before the size and the flags.
    return bind(std::bit_cast<CUdeviceptr>(address), [&] { return real(args...); });
  }
  static CUresult bind(CUdeviceptr address, Forward forward);
};

struct MirrorAccess : ForSpill {
  static CUresult handle(const HookCall& call, PFN_cuCtxEnablePeerAccess_v4000 real, CUcontext owner,
                         unsigned flags);
  static CUresult handle(const HookCall& call, PFN_cuMemPoolSetAccess_v11020 real, CUmemoryPool pool,
                         const CUmemAccessDesc* access, size_t count);
};

struct ReadPool : ForSpill {
  static CUresult handle(const HookCall& call, PFN_cuMemPoolGetAttribute_v11020 real, CUmemoryPool pool,
                         CUmemPool_attribute which, void* value);
};

struct ChangePool : ForSpill {
  static CUresult handle(const HookCall& call, PFN_cuMemPoolSetAttribute_v11020 real, CUmemoryPool pool,
                         CUmemPool_attribute which, void* value);
  static CUresult handle(const HookCall& call, PFN_cuMemPoolTrimTo_v11020 real, CUmemoryPool pool,
                         size_t keep);
};

}  // namespace vramguard::hooks
