// Calls cuBLAS, as PyTorch's operators do.
#include <cuda.h>

#include "tests/programs/mock_torch/c10.hpp"

extern "C" {
using Product = int(CUfunction, int, int, int, int, int, void*, CUdeviceptr, int, CUdeviceptr, int, void*,
                    CUdeviceptr, int);
Product cublasSgemm_v2;
Product cublasSgemmBatched;

// Two kernels for the simulated driver. Each adds the first word of its first matrix to that of its third.
EXPORTED void add_directly(uint32_t* const* matrices) { *matrices[2] += *matrices[0]; }
EXPORTED void add_through_table(uint32_t* const* matrices) {
  *matrices[2] += **reinterpret_cast<uint32_t**>(matrices[0]);
}

EXPORTED bool multiply(CUfunction kernel, CUdeviceptr a, CUdeviceptr b, CUdeviceptr c, bool by_tables) {
  if (by_tables) return cublasSgemmBatched(kernel, 0, 0, 1, 1, 1, nullptr, a, 1, b, 1, nullptr, c, 1) == 0;
  return cublasSgemm_v2(kernel, 0, 0, 1, 1, 1, nullptr, a, 1, b, 1, nullptr, c, 1) == 0;
}
}
