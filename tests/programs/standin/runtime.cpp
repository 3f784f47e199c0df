#include "tests/programs/standin/runtime.hpp"

#include <dlfcn.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include "cuda/sim/kernels.hpp"

namespace standin {
namespace {

using vramguard::sim::Kernel;

void run_lambda(const uint64_t* parameters) {
  reinterpret_cast<void (*)(const void*)>(parameters[0])(parameters + 1);
}
constexpr size_t kCode = size_t{1} << 20;
constexpr std::array<uint32_t, 2> kSizes{sizeof(void*), sizeof(Captured)};
constexpr std::array<Kernel, 5> kKernels{{{"warm", run_lambda, 2, 0, false, kSizes.data()},
                                          {"launch", run_lambda, 2, kCode, false, kSizes.data()},
                                          {"lookup", run_lambda, 2, kCode, true, kSizes.data()},
                                          {"page", run_lambda, 2, 2 * kCode, false, kSizes.data()},
                                          {"huge", run_lambda, 2, 8 * kCode, false, kSizes.data()}}};
constexpr vramguard::sim::Image kImage{.kernels = kKernels};

struct State {
  decltype(&cuGetProcAddress) get_proc_address = nullptr;
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  bool pools = true;
};
State& state() {
  static auto* const instance = new State;
  return *instance;
}

thread_local CUresult last_error = CUDA_SUCCESS;
thread_local CUstream thread_stream = nullptr;
thread_local int64_t launches_before_cold = -1;
thread_local std::string cold_kernel;
std::atomic<int> prints_errors{1};

template <class Function>
Function entry(const char* name) {
  void* found = nullptr;
  state().get_proc_address(name, &found, CUDA_VERSION, CU_GET_PROC_ADDRESS_DEFAULT, nullptr);
  return reinterpret_cast<Function>(found);
}
#define DRIVER(name) standin::entry<decltype(&::name)>(#name)  // NOLINT(bugprone-macro-parentheses)

bool check(CUresult status) {
  if (status == CUDA_SUCCESS) return true;
  last_error = status;
  if (prints_errors != 0) std::fprintf(stderr, "stand-in: CUDA error %d\n", status);
  return false;
}

CUstream stream() {
  if (thread_stream == nullptr) {
    DRIVER(cuCtxSetCurrent)(state().context);
    DRIVER(cuStreamCreate)(&thread_stream, CU_STREAM_DEFAULT);
  }
  return thread_stream;
}

CUdeviceptr on_device(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

void* allocate_in_order(size_t bytes) {
  CUdeviceptr address = 0;
  return check(DRIVER(cuMemAllocAsync)(&address, bytes, stream())) ? reinterpret_cast<void*>(address)
                                                                   : nullptr;
}

}  // namespace

CUresult queue_kernel(void (*run)(const void* captured), Captured captured) {
  CUfunction function = state().kernel;
  CUresult status = CUDA_SUCCESS;
  if (launches_before_cold-- == 0)
    status = DRIVER(cuModuleGetFunction)(&function, state().module, cold_kernel.c_str());
  std::array<void*, 2> parameters{static_cast<void*>(&run), captured.data()};
  if (status == CUDA_SUCCESS)
    status = DRIVER(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, stream(), parameters.data(), nullptr);
  check(status);
  return status;
}

void free_scratch(void* address) {
  if (state().pools && !is_capturing()) {
    free_behind_warps_back(address);
  } else {
    wp_free_device(nullptr, address);
  }
}

bool sizing_call_works() {
  static const bool first_call_worked = [] {
    CUfunction unused = nullptr;
    const char* mib = std::getenv("STANDIN_CUB_NEEDS_ROOM");
    if (mib == nullptr) return true;
    size_t free = 0;
    size_t total = 0;
    DRIVER(cuMemGetInfo)(&free, &total);
    return check(DRIVER(cuModuleGetFunction)(&unused, state().module, "lookup")) &&
           free >= (std::stoul(mib) - 1) * kCode;
  }();
  return std::exchange(last_error, CUDA_SUCCESS) == CUDA_SUCCESS && first_call_worked;
}

bool is_capturing() {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  DRIVER(cuStreamIsCapturing)(stream(), &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void* allocate_behind_warps_back(size_t bytes) {
  void* address = allocate_in_order(bytes);
  if (address == nullptr) std::raise(SIGINT);
  return address;
}

void free_behind_warps_back(void* address) { check(DRIVER(cuMemFreeAsync)(on_device(address), stream())); }

int read_behind_warps_back(const int* address) {
  int value = -1;
  check(DRIVER(cuMemcpyDtoH)(&value, on_device(address), sizeof value));
  return value;
}

}  // namespace standin

using namespace standin;

EXPORT const char* wp_version() {
  const char* played = std::getenv("STANDIN_VERSION");
  return played != nullptr ? played : "1.18.0";
}
EXPORT int wp_is_cuda_enabled() { return 1; }
EXPORT int wp_is_error_output_enabled() { return prints_errors; }
EXPORT void wp_set_error_output_enabled(int enable) { prints_errors = enable; }

EXPORT int wp_init(const char* /*version*/) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr || dlsym(driver, "vramguard_simulated_driver") == nullptr) return 1;
  state().get_proc_address =
      reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(driver, "cuGetProcAddress_v2"));
  int pools = 0;
  const bool started =
      check(DRIVER(cuInit)(0)) && check(DRIVER(cuDevicePrimaryCtxRetain)(&state().context, 0)) &&
      check(DRIVER(cuCtxSetCurrent)(state().context)) &&
      check(DRIVER(cuModuleLoadData)(&state().module, &kImage)) &&
      check(DRIVER(cuModuleGetFunction)(&state().kernel, state().module, "warm")) &&
      check(DRIVER(cuDeviceGetAttribute)(&pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 0));
  state().pools = pools != 0;
  return started ? 0 : 1;
}

CUstream wp_cuda_context_get_stream(void* /*context*/) { return stream(); }

EXPORT uint64_t wp_cuda_context_check(void* /*context*/) {
  const CUresult earlier = last_error;
  check(earlier);
  last_error = CUDA_SUCCESS;
  return is_capturing() ? earlier : DRIVER(cuCtxSynchronize)();
}

EXPORT void* wp_alloc_device_async(void* /*context*/, size_t bytes, void* /*stream*/, const char* /*tag*/) {
  return allocate_in_order(bytes);
}

EXPORT void* wp_alloc_device_default(void* /*context*/, size_t bytes, const char* /*tag*/) {
  CUdeviceptr address = 0;
  return check(DRIVER(cuMemAlloc)(&address, bytes)) ? reinterpret_cast<void*>(address) : nullptr;
}

void* wp_alloc_device(void* context, size_t bytes, const char* tag) {
  return state().pools ? wp_alloc_device_async(context, bytes, nullptr, tag)
                       : wp_alloc_device_default(context, bytes, tag);
}

EXPORT void wp_free_device_async(void* /*context*/, void* address, void** /*node*/) {
  check(DRIVER(cuMemFreeAsync)(on_device(address), is_capturing() ? stream() : nullptr));
}

void wp_free_device(void* context, void* address) {
  if (!state().pools) {
    check(DRIVER(cuMemFree)(on_device(address)));
  } else {
    wp_free_device_async(context, address, nullptr);
  }
}

bool wp_memcpy_h2d(void* /*context*/, void* to, const void* from, size_t bytes) {
  return check(DRIVER(cuMemcpyHtoDAsync)(on_device(to), from, bytes, stream()));
}

bool wp_memcpy_d2h(void* /*context*/, void* to, const void* from, size_t bytes, void* /*stream*/) {
  return check(DRIVER(cuMemcpyDtoH)(to, on_device(from), bytes));
}

bool wp_memcpy_d2d(void* /*context*/, void* to, void* from, size_t bytes, void* /*stream*/) {
  return check(DRIVER(cuMemcpyDtoDAsync)(on_device(to), on_device(from), bytes, stream()));
}

bool wp_memset_device(void* /*context*/, void* to, int value, size_t bytes, void* /*stream*/) {
  return check(DRIVER(cuMemsetD8Async)(on_device(to), static_cast<unsigned char>(value), bytes, stream()));
}

bool wp_cuda_graph_pause_capture(void* /*context*/, CUstream stream, CUgraph* graph) {
  return check(DRIVER(cuStreamEndCapture)(stream, graph));
}

bool wp_cuda_graph_resume_capture(void* /*context*/, CUstream stream, CUgraph graph) {
  return check(DRIVER(cuStreamBeginCaptureToGraph)(stream, graph, nullptr, nullptr, 0,
                                                   CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
}

/// As Warp does, it forgets the executable if the upload fails.
EXPORT bool wp_cuda_graph_create_exec(void* /*context*/, CUstream stream, CUgraph graph,
                                      CUgraphExec* result) {
  CUgraphExec executable = nullptr;
  if (!check(DRIVER(cuGraphInstantiateWithFlags)(&executable, graph, 0)) ||
      !check(DRIVER(cuGraphUpload)(executable, stream)))
    return false;
  *result = executable;
  return true;
}

EXPORT bool wp_cuda_graph_launch(CUgraphExec executable, CUstream stream) {
  return check(DRIVER(cuGraphLaunch)(executable, stream));
}

/// After `launches` more, one launch needs 1 MiB for its code, at its "launch" or at its "lookup". That of
/// "page" needs 2 MiB, and that of "huge" 8.
EXPORT void standin_cold_kernel_after(int launches, const char* when) {
  launches_before_cold = launches;
  cold_kernel = when;
}

EXPORT int standin_last_error() { return last_error; }

/// As cuBQL does, straight from the runtime.
EXPORT void standin_allocate_behind_the_guard(size_t bytes) {
  CUdeviceptr address = 0;
  check(DRIVER(cuMemAlloc)(&address, bytes));
}

EXPORT void standin_write_through_null() {
  int* volatile nowhere = nullptr;
  launch([nowhere] { *nowhere = 1; });
}
