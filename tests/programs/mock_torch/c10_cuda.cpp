// A caching allocator that tells its profiler what PyTorch's does. It never gives a block back.
#include <cuda.h>
#include <sys/prctl.h>

#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/programs/mock_torch/c10.hpp"

namespace {

size_t in_use = 0;
size_t reserved = 0;
volatile size_t latest_shape = 0;  // Keeps each instance of the template unlike the others.

void report(int64_t change) {
  in_use += static_cast<size_t>(change);
  c10::reportMemoryUsageToProfiler(nullptr, change, in_use, reserved, {1, 0});
}

}  // namespace

/// Its name is as long as those of PyTorch's own templates.
template <class Shape>
[[gnu::noinline]] bool grow_cache(size_t bytes) {
  CUdeviceptr address = 0;
  if (cuMemAlloc(&address, bytes) != CUDA_SUCCESS) return false;
  reserved += bytes;
  latest_shape = sizeof(Shape);
  report(static_cast<int64_t>(bytes));
  return true;
}

extern "C" {

EXPORTED bool make_tensor(size_t bytes) { return grow_cache<std::map<std::string, std::vector<int>>>(bytes); }

EXPORTED void drop_tensor(size_t bytes) { report(-static_cast<int64_t>(bytes)); }

/// A segment of the cache, or zero. Its caller cuts it into tensors.
EXPORTED CUdeviceptr make_segment(size_t bytes) {
  CUdeviceptr address = 0;
  if (cuMemAlloc(&address, bytes) != CUDA_SUCCESS) cuMemAlloc(&address, bytes);
  latest_shape = bytes;
  return address;
}

EXPORTED void report_tensor(void* address, int64_t change) {
  c10::reportMemoryUsageToProfiler(address, change, 0, 0, {1, 0});
  latest_shape = 0;
}

/// As in PyTorch, the backward pass has a stack of its own.
EXPORTED void make_tensor_on_thread(size_t bytes, const char* name) {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  std::thread([&] {
    prctl(PR_SET_NAME, name);
    cuCtxSetCurrent(context);
    std::string_view(name).starts_with("pt_autograd") ? grow_cache<int>(bytes) : grow_cache<char>(bytes);
  }).join();
}
}
