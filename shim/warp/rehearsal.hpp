#pragma once

#include "common/sizes.hpp"
#include "cuda/driver.hpp"
#include "shim/warp/wrapper.hpp"

namespace vramguard::warp {

/// A native's call, rewritten to work on a miniature in place of the program's own data.
///
/// A kernel's first launch takes device memory, for its code and its threads' stacks. If a later kernel of a
/// native finds no room, the earlier ones have already run, and calling again would start from their
/// leftovers. A rehearsal launches the same kernels first, where a failure does no harm.
class Rehearsal : Immovable {
 public:
  /// Whether the device is so full that a kernel might fail to load.
  static bool is_needed(const Driver& driver) {
    return driver.free_bytes().value_or(SIZE_MAX) < kRoomForKernels;
  }

  /// `memory` has the miniature's size.
  Rehearsal(const Wrapper& wrapper, const CallFrame& call, const Miniature& miniature, CUdeviceptr memory)
      : frame(call), stack_(call.stack, call.stack + wrapper.signature.stack_words()) {
    const Signature& signature = wrapper.signature;
    stack_.resize(wrapper.stack_bytes / sizeof(uint64_t));
    frame.stack = stack_.data();
    for (const auto& [which, value] : miniature.values) signature.write(frame.integers, stack_, which, value);
    for (const auto& [which, offset] : miniature.pointers) {
      if (signature.read(call, which) != 0) signature.write(frame.integers, stack_, which, memory + offset);
    }
  }

  /// Zeroes the miniature's first two ints, which is all of it that is read before it is written.
  static CUresult clear(const Driver& driver, CUdeviceptr memory, CUstream stream) {
    return driver.cuMemsetD8Async(memory, 0, 2 * sizeof(int), stream);
  }

  CallFrame frame;

 private:
  static constexpr size_t kRoomForKernels = 32 * kMiB;

  std::vector<uint64_t> stack_;
};

}  // namespace vramguard::warp
