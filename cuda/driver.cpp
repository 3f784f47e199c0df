#include "cuda/driver.hpp"

#include "common/symbol_table.hpp"

namespace vramguard {

Driver::Driver(FunctionRef<void*(const char*)> find_symbol)
    : simulated_ram_bytes(reinterpret_cast<uint64_t (*)()>(find_symbol("vramguard_sim_ram_bytes"))) {
#define VRAMGUARD_BIND(name) \
  bind_function<CUDA_ERROR_NOT_SUPPORTED>(name, find_symbol(VRAMGUARD_QUOTE(name)));
  VRAMGUARD_DRIVER_FUNCTIONS(VRAMGUARD_BIND)
}

[[gnu::hot]] int Driver::attribute(CUdevice device, CUdevice_attribute which) const {
  int value = 0;
  return cuDeviceGetAttribute(&value, which, device) == CUDA_SUCCESS ? value : 0;
}

bool Driver::is_capturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

[[gnu::hot]] CUcontext Driver::current_context() const {
  CUcontext context = nullptr;
  return cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : nullptr;
}

bool Driver::primary_is_active(CUdevice device) const {
  unsigned flags = 0;
  int active = 0;
  return cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

CUcontext Driver::primary_context(CUdevice device) const {
  CUcontext context = nullptr;
  if (!primary_is_active(device) || cuDevicePrimaryCtxRetain(&context, device) != CUDA_SUCCESS)
    return nullptr;
  cuDevicePrimaryCtxRelease(device);
  return context;
}

std::string Driver::describe(CUresult status) const {
  const char* name = nullptr;
  if (cuGetErrorName(status, &name) != CUDA_SUCCESS) name = "CUDA error";
  return std::string(name) + " (" + std::to_string(status) + ")";
}

int Driver::device_count() const {
  int count = 0;
  return cuDeviceGetCount(&count) == CUDA_SUCCESS ? count : 0;
}

std::optional<size_t> Driver::free_bytes() const {
  size_t free = 0;
  size_t total = 0;
  return cuMemGetInfo(&free, &total) == CUDA_SUCCESS ? std::optional(free) : std::nullopt;
}

bool Driver::can_give(CUdevice device, size_t bytes) const {
  const CUmemAllocationProp properties = memory_on(device);
  CUmemGenericAllocationHandle handle = 0;
  const CUresult status = cuMemCreate(&handle, bytes, &properties, 0);
  if (status == CUDA_SUCCESS) cuMemRelease(handle);
  return status != CUDA_ERROR_OUT_OF_MEMORY;
}

std::optional<std::vector<CUgraphNode>> Driver::nodes_of(CUgraph graph) const {
  size_t count = 0;
  if (cuGraphGetNodes(graph, nullptr, &count) != CUDA_SUCCESS) return std::nullopt;
  std::vector<CUgraphNode> nodes(count);
  if (count > 0 && cuGraphGetNodes(graph, nodes.data(), &count) != CUDA_SUCCESS) return std::nullopt;
  return nodes;
}

bool ends_context(CUresult status) {
  return status == CUDA_ERROR_ILLEGAL_ADDRESS || status == CUDA_ERROR_LAUNCH_TIMEOUT ||
         status == CUDA_ERROR_ASSERT ||
         (status >= CUDA_ERROR_HARDWARE_STACK_ERROR && status <= CUDA_ERROR_LAUNCH_FAILED);
}

}  // namespace vramguard
