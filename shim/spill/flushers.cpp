#include "shim/spill/flushers.hpp"

#include <array>
#include <cstdlib>
#include <span>
#include <string_view>

#include "record/libraries.hpp"

namespace vramguard::spill {
namespace {

constexpr int kMostFrames = 48;

/// CuPy's pool and its bare allocator are in one library. The pool has ten frames there, and the other four.
constexpr int kFramesOfCupysPool = 7;

bool pytorch_caches() {
  const char* uncached = std::getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
  return uncached == nullptr || std::string_view(uncached) == "0";
}

}  // namespace

bool caller_would_flush_and_retry(const Unwinder& unwinder) {
  std::array<uintptr_t, kMostFrames> stack{};
  size_t depth = 0;
  unwinder.walk([&](uintptr_t address, uintptr_t /*stack_pointer*/, uintptr_t /*usual_place*/) {
    stack[depth++] = address;
    return depth < stack.size();
  });
  int in_cupy = 0;
  for (const uintptr_t address : std::span(stack).first(depth)) {
    const Library& library = library_of(reinterpret_cast<const void*>(address));
    if (library.name == "libc10_cuda.so") return pytorch_caches();
    if (library.path.find("/cupy/cuda/memory.") != std::string::npos) ++in_cupy;
  }
  return in_cupy >= kFramesOfCupysPool;
}

}  // namespace vramguard::spill
