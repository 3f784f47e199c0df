// Two products of cuBLAS. The handle is a kernel, which gets the three matrices, or the three tables of them.
#include <cuda.h>

#include <array>

#include "tests/programs/mock_torch/c10.hpp"

namespace {

int launch_on(CUfunction kernel, CUdeviceptr a, CUdeviceptr b, CUdeviceptr c) {
  std::array<void*, 3> parameters{&a, &b, &c};
  return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters.data(), nullptr);
}

}  // namespace

#define PRODUCT(name)                                                                                 \
  extern "C" EXPORTED int name(CUfunction handle, int, int, int, int, int, void*, CUdeviceptr a, int, \
                               CUdeviceptr b, int, void*, CUdeviceptr c, int) {                       \
    return launch_on(handle, a, b, c);                                                                \
  }
PRODUCT(cublasSgemm_v2)
PRODUCT(cublasSgemmBatched)
