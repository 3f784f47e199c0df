#include "shim/spill/flushers.hpp"

#include <cstdlib>
#include <string_view>

namespace vramguard::spill {
namespace {

/// CuPy's pool and its bare allocator are in one library. The pool has ten frames there, and the other four.
constexpr int kFramesOfCupysPool = 7;

bool pytorch_caches() {
  const char* uncached = std::getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
  return uncached == nullptr || std::string_view(uncached) == "0";
}

}  // namespace

bool caller_would_flush_and_retry(const Unwinder& unwinder) {
  int in_cupy = 0;
  for (const Library* library : unwinder.libraries()) {
    if (library->name == "libc10_cuda.so") return pytorch_caches();
    if (library->path.find("/cupy/cuda/memory.") != std::string::npos) ++in_cupy;
  }
  return in_cupy >= kFramesOfCupysPool;
}

}  // namespace vramguard::spill
