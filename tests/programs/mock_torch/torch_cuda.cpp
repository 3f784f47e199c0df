// Calls cuBLAS, as PyTorch's operators do.
#include <cuda.h>

#include "tests/programs/mock_torch/c10.hpp"

extern "C" {
using Product = int(CUfunction, int, int, int, int, int, void*, CUdeviceptr, int, CUdeviceptr, int, void*, CUdeviceptr, int);
Product cublasSgemm_v2;
Product cublasSgemmBatched;

EXPORTED bool multiply(CUfunction kernel, CUdeviceptr a, CUdeviceptr b, CUdeviceptr c, bool by_tables) {
  if (by_tables) return cublasSgemmBatched(kernel, 0, 0, 1, 1, 1, nullptr, a, 1, b, 1, nullptr, c, 1) == 0;
  return cublasSgemm_v2(kernel, 0, 0, 1, 1, 1, nullptr, a, 1, b, 1, nullptr, c, 1) == 0;
}
}
