// The handlers that hooks.def names. Each gets the call, the driver's own function, and the arguments.
#pragma once

#include <nvml.h>

#include "shim/core/core.hpp"
#include "shim/hooks/function_types.hpp"
#include "shim/hooks/hook_call.hpp"
#include "shim/hooks/hook_list.hpp"
#include "shim/hooks/unknown_functions.hpp"
#include "shim/spill/arguments.hpp"
#include "shim/warp/new_arrays.hpp"
#include "shim/warp/screen.hpp"

namespace vramguard::hooks {

struct GetProcAddress {
  template <class Real, class... Rest>
  static CUresult handle(const HookCall& /*call*/, Real real, const char* name, void** function, int version,
                         cuuint64_t flags, Rest... rest) {
    const CUresult status = real(name, function, version, flags, rest...);
    if (status != CUDA_SUCCESS || function == nullptr || *function == nullptr) return status;
    // A name stays the same from one version of a function to the next, so only the driver can tell.
    const auto is_later_version = [&] {
      void* known = nullptr;
      return version > kNewestKnownCuda &&
             (real(name, &known, kNewestKnownCuda, flags, Rest{}...) != CUDA_SUCCESS || known != *function);
    };
    void* answer = hook_for(name, *function);
    if (answer == *function && config().settings.spill && (!is_known_function(name) || is_later_version()))
      answer = stub_for_unknown(name, answer);
    *function = answer;
    return status;
  }
};

struct Allocate {
  static CUresult handle(const HookCall& call, PFN_cuMemAlloc_v3020 real, CUdeviceptr* address, size_t bytes);
  static CUresult handle(const HookCall& call, PFN_cuMemAllocPitch_v3020 real, CUdeviceptr* address,
                         size_t* pitch, size_t width, size_t height, unsigned element_bytes);
  static CUresult handle(const HookCall& call, PFN_cuMemAllocAsync_v11020 real, CUdeviceptr* address,
                         size_t bytes, CUstream stream);
  static CUresult handle(const HookCall& call, PFN_cuMemAllocFromPoolAsync_v11020 real, CUdeviceptr* address,
                         size_t bytes, CUmemoryPool pool, CUstream stream);
};

struct Free {
  static CUresult handle(const HookCall& call, PFN_cuMemFree_v3020 real, CUdeviceptr address);
  static CUresult handle(const HookCall& call, PFN_cuMemFreeAsync_v11020 real, CUdeviceptr address,
                         CUstream stream);
};

struct AllocateManaged {
  static CUresult handle(const HookCall& call, PFN_cuMemAllocManaged_v6000 real, CUdeviceptr* address,
                         size_t bytes, unsigned flags);
};

struct Pin {
  static CUresult handle(const HookCall& call, PFN_cuMemAllocHost_v3020 real, void** memory, size_t bytes);
  static CUresult handle(const HookCall& call, PFN_cuMemHostAlloc_v2020 real, void** memory, size_t bytes,
                         unsigned flags);
  static CUresult handle(const HookCall& call, PFN_cuMemHostRegister_v6050 real, void* memory, size_t bytes,
                         unsigned flags);
};

struct Unpin {
  static CUresult handle(const HookCall& call, PFN_cuMemFreeHost_v2000 real, void* memory);
};

struct Virtual {
  using Handle = CUmemGenericAllocationHandle;
  static CUresult handle(const HookCall& call, PFN_cuMemCreate_v10020 real, Handle* memory, size_t bytes,
                         const CUmemAllocationProp* properties, unsigned long long flags);
  static CUresult handle(const HookCall& call, PFN_cuMemRetainAllocationHandle_v11000 real, Handle* memory,
                         void* inside);
  static CUresult handle(const HookCall& call, PFN_cuMemRelease_v10020 real, Handle memory);
  static CUresult handle(const HookCall& call, PFN_cuMemMap_v10020 real, CUdeviceptr address, size_t bytes,
                         size_t offset, Handle memory, unsigned long long flags);
  static CUresult handle(const HookCall& call, PFN_cuMemUnmap_v10020 real, CUdeviceptr address, size_t bytes);
};

struct CreateArray {
  static CUresult handle(const HookCall& call, PFN_cuArrayCreate_v3020 real, CUarray* array,
                         const CUDA_ARRAY_DESCRIPTOR* shape);
  static CUresult handle(const HookCall& call, PFN_cuArray3DCreate_v3020 real, CUarray* array,
                         const CUDA_ARRAY3D_DESCRIPTOR* shape);
  static CUresult handle(const HookCall& call, PFN_cuMipmappedArrayCreate_v5000 real, CUmipmappedArray* array,
                         const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels);
};

struct DestroyArray {
  template <class Real, class Array>
  static CUresult handle(const HookCall& /*call*/, Real real, Array array) {
    return destroy(array, [&] { return real(array); });
  }
  static CUresult destroy(const void* array, Forward forward);
};

struct ShowLimit {
  static CUresult handle(const HookCall& call, PFN_cuMemGetInfo_v3020 real, size_t* free, size_t* total);
  static CUresult handle(const HookCall& call, PFN_cuDeviceTotalMem_v3020 real, size_t* total,
                         CUdevice device);
  static nvmlReturn_t handle(const HookCall& call, decltype(&nvmlDeviceGetMemoryInfo) real,
                             nvmlDevice_t device, nvmlMemory_t* memory);
  static nvmlReturn_t handle(const HookCall& call, decltype(&nvmlDeviceGetMemoryInfo_v2) real,
                             nvmlDevice_t device, nvmlMemory_v2_t* memory);
};

struct LearnPool {
  static CUresult handle(const HookCall& call, PFN_cuMemPoolCreate_v11020 real, CUmemoryPool* pool,
                         const CUmemPoolProps* properties);
  static CUresult handle(const HookCall& call, PFN_cuDeviceGetMemPool_v11020 real, CUmemoryPool* pool,
                         CUdevice device);
  static CUresult handle(const HookCall& call, PFN_cuMemGetMemPool_v13000 real, CUmemoryPool* pool,
                         CUmemLocation* location, CUmemAllocationType type);
};

struct DestroyPool {
  static CUresult handle(const HookCall& call, PFN_cuMemPoolDestroy_v11020 real, CUmemoryPool pool);

  /// Finishes the destruction of pools whose last buffers have been freed since.
  static void collect_retired();
};

struct BeginCapture {
  template <class Real, class... Rest>
  static CUresult handle(const HookCall& call, Real real, CUstream stream, Rest... rest) {
    constexpr bool kIsIntoGraph = sizeof...(rest) > 1;
    return begin(call.name_of(stream), kIsIntoGraph, [&] { return real(stream, rest...); });
  }
  static CUresult begin(CUstream stream, bool is_into_graph, Forward forward);
};

/// It replaces what the graph held, and so counts as the capture of a new one.
struct BeginRecapture {
  template <class Real, class... Rest>
  static CUresult handle(const HookCall& call, Real real, CUstream stream, Rest... rest) {
    return BeginCapture::begin(call.name_of(stream), false, [&] { return real(stream, rest...); });
  }
};

/// "CUDA in graphics": a capture into a command list, which Vulkan or Direct3D runs later.
struct CaptureForGraphics {
  template <class Real, class Parameters>
  static CUresult handle(const HookCall& call, Real real, CUstream stream, Parameters parameters) {
    return begin(call, stream, [&] { return real(stream, parameters); });
  }
  static CUresult begin(const HookCall& call, CUstream stream, Forward forward);
  static CUresult handle(const HookCall& call, PFN_cuStreamEndCaptureToCig_v13010 real, CUstream stream);
};

struct EndCapture {
  static CUresult handle(const HookCall& call, PFN_cuStreamEndCapture_v10000 real, CUstream stream,
                         CUgraph* graph);
};

struct DestroyStream {
  static CUresult handle(const HookCall& call, PFN_cuStreamDestroy_v4000 real, CUstream stream);
};

struct Synchronize {
  template <class Real, class... Args>
  static CUresult handle(const HookCall& /*call*/, Real real, Args... args) {
    if (this_thread.absorbing) return CUDA_SUCCESS;
    const CUresult status = real(args...);
    if (status == CUDA_SUCCESS && config().settings.spill) core().spill->deallocator.after_synchronize();
    return status;
  }
};

struct DestroyContext {
  static CUresult handle(const HookCall& call, PFN_cuCtxDestroy_v4000 real, CUcontext context);
};

struct DetachContext {
  static CUresult handle(const HookCall& call, PFN_cuCtxDetach_v2000 real, CUcontext context);
};

struct GreenContext {
  static CUresult handle(const HookCall& call, PFN_cuGreenCtxCreate_v12040 real, CUgreenCtx* green,
                         CUdevResourceDesc resources, CUdevice device, unsigned flags);
  static CUresult handle(const HookCall& call, PFN_cuGreenCtxDestroy_v12040 real, CUgreenCtx green);
};

struct ReleasePrimaryContext {
  static CUresult handle(const HookCall& call, PFN_cuDevicePrimaryCtxRelease_v11000 real, CUdevice device);
};

struct ResetPrimaryContext {
  static CUresult handle(const HookCall& call, PFN_cuDevicePrimaryCtxReset_v11000 real, CUdevice device);
};

/// For calls that take device memory in an amount that only the driver knows.
struct Retry {
  template <class Real, class... Args>
  static CUresult handle(const HookCall& call, Real real, Args... args) {
    const CUresult status = real(args...);
    return status == kOutOfMemory ? core().ladder.retry(call, [&] { return real(args...); }) : status;
  }
};

struct Instantiate {
  template <class Real, class... Rest>
  static CUresult handle(const HookCall& call, Real real, CUgraphExec* executable, CUgraph graph,
                         Rest... rest) {
    const auto instantiate = [&] { return real(executable, graph, rest...); };
    const CUresult status = Retry::handle(call, [&] { return core().submit(instantiate); });
    if (status == CUDA_SUCCESS) note(call, *executable, graph);
    return status;
  }
  static void note(const HookCall& call, CUgraphExec executable, CUgraph graph);
};

/// Splits off the upload that its flags may ask for, so that the graph is checked before it gets memory.
struct InstantiateAndUpload {
  static CUresult handle(const HookCall& call, PFN_cuGraphInstantiateWithParams_v12000 real,
                         CUgraphExec* executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS* parameters);
};

struct UploadGraph {
  static CUresult handle(const HookCall& call, PFN_cuGraphUpload_v11010 real, CUgraphExec executable,
                         CUstream stream);
};

struct LaunchGraph {
  static CUresult handle(const HookCall& call, PFN_cuGraphLaunch_v10000 real, CUgraphExec executable,
                         CUstream stream);
};

struct DestroyGraph {
  static CUresult handle(const HookCall& call, PFN_cuGraphExecDestroy_v10000 real, CUgraphExec executable);
};

struct Launch {
  template <class Real, class... Args>
  static CUresult handle(const HookCall& call, Real real, Args... args) {
    warp::new_arrays.clear();
    if (const auto answer =
            warp::screen([&] { return warp::Work{.kernel = kernel_call(args...), .caller = call.caller}; }))
      return *answer;
    if (!config().settings.spill) return Retry::handle(call, real, args...);
    return launch_through_spill(call, kernel_call(args...), [&] { return real(args...); });
  }

  static CUresult launch_through_spill(const HookCall& call, spill::KernelCall kernel, Forward forward) {
    kernel.stream = call.name_of(kernel.stream);
    return Retry::handle(call,
                         [&] { return core().spill->scheduler.submit({kernel.stream, kernel}, forward); });
  }

  static spill::KernelCall kernel_call(CUfunction function, uint64_t x, uint64_t y, uint64_t z,
                                       unsigned /*block_x*/, unsigned /*block_y*/, unsigned /*block_z*/,
                                       unsigned /*shared_bytes*/, CUstream stream, void** parameters,
                                       void** extra = nullptr) {
    return {function, x * y * z, stream, parameters, extra};
  }

  static spill::KernelCall kernel_call(const CUlaunchConfig* shape, CUfunction function, void** parameters,
                                       void** extra) {
    if (shape == nullptr) return {};
    return {function, uint64_t{shape->gridDimX} * shape->gridDimY * shape->gridDimZ, shape->hStream,
            parameters, extra};
  }
};

}  // namespace vramguard::hooks
