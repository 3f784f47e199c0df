#include "shim/warp/rehearsal.hpp"

#include "common/sizes.hpp"

namespace vramguard::warp {
namespace {

constexpr size_t kRoomForKernels = 32 * kMiB;

}  // namespace

bool Rehearsal::is_needed(const Driver& driver) {
  size_t free = 0;
  size_t total = 0;
  return driver.cuMemGetInfo(&free, &total) == CUDA_SUCCESS && free < kRoomForKernels;
}

CUresult Rehearsal::clear(const Driver& driver, CUdeviceptr memory, CUstream stream) {
  return driver.cuMemsetD8Async(memory, 0, 2 * sizeof(int), stream);
}

Rehearsal::Rehearsal(const Wrapper& wrapper, const CallFrame& call, const Miniature& miniature,
                     CUdeviceptr memory)
    : frame(call), stack_(call.stack, call.stack + wrapper.signature.stack_words()) {
  const Signature& signature = wrapper.signature;
  stack_.resize(wrapper.stack_bytes / sizeof(uint64_t));
  frame.stack = stack_.data();
  for (const auto& [which, value] : miniature.values) signature.write(frame.integers, stack_, which, value);
  for (const auto& [which, offset] : miniature.pointers) {
    if (signature.read(call, which) != 0) signature.write(frame.integers, stack_, which, memory + offset);
  }
}

}  // namespace vramguard::warp
