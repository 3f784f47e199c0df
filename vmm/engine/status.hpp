#pragma once

#include "cuda/driver.hpp"
#include "vmm/vmm.hpp"

namespace vramguard::vmm {

/// `what` is a phrase such as "cannot map a page".
inline Status check(const Driver& driver, CUresult code, const char* what) {
  return code == CUDA_SUCCESS ? Status{} : Status{code, std::string(what) + ": " + driver.describe(code)};
}

}  // namespace vramguard::vmm

/// Returns from the function if a `Status` is a failure.
#define VRAMGUARD_TRY(status)                                  \
  do {                                                         \
    if (Status tried = (status); tried.failed()) return tried; \
  } while (false)
