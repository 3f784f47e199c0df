#pragma once

#include "cuda/driver.hpp"
#include "shim/warp/wrapper.hpp"

namespace vramguard::warp {

/// A native's call, rewritten to work on a miniature in place of the program's own data.
///
/// A kernel's first launch takes device memory, for its code and its threads' stacks. If a later kernel of a
/// native finds no room, the earlier ones have already run, and calling again would start from their
/// leftovers. A rehearsal launches the same kernels first, where a failure does no harm.
class Rehearsal {
 public:
  /// Whether the device is so full that a kernel might fail to load.
  static bool is_needed(const Driver& driver);

  /// `memory` has the miniature's size.
  Rehearsal(const Wrapper& wrapper, const CallFrame& call, const Miniature& miniature, CUdeviceptr memory);
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;

  /// Zeroes the miniature's first two ints, which is all of it that is read before it is written.
  static CUresult clear(const Driver& driver, CUdeviceptr memory, CUstream stream);

  CallFrame frame;

 private:
  std::vector<uint64_t> stack_;
};

}  // namespace vramguard::warp
