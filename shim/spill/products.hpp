// Matrix products, seen above cuBLAS.
//
// A kernel's name does not tell whether cuBLAS gave it matrices or tables of pointers to matrices, nor which
// of them it only reads. The function that the program called does.
#pragma once

#include <cuda.h>

#include <array>

#include "record/libraries.hpp"

namespace vramguard::spill {

/// A call of cuBLAS that takes its matrices by address.
struct Product {
  std::array<CUdeviceptr, 2> factors;  ///< Only read.
  CUdeviceptr result;
};

/// The one that is running on this thread, or null.
const Product* running_product();

/// From now on `running_product` sees this library's calls. It may wait for the dynamic loader.
void watch_products_of(const Library& caller);

}  // namespace vramguard::spill
