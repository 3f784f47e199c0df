#pragma once

#include <vector>

#include "record/frame.hpp"
#include "record/libraries.hpp"
#include "record/unwinder.hpp"

namespace vramguard {

/// Where a call came from. It is good only until that call returns.
struct Caller {
  uintptr_t address = 0;
  uintptr_t stack_pointer = 0;
};

/// The caller of the function that this is written in, which must not be inlined.
#define VRAMGUARD_CALLER()                                    \
  ::vramguard::Caller {                                       \
    reinterpret_cast<uintptr_t>(__builtin_return_address(0)), \
        reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa())    \
  }

/// A stack of machine code that was unwound once. Unwinding takes microseconds, but it also shows where each
/// return address lies, and looking there again tells in nanoseconds whether a later stack is the same one.
class NativeStack {
 public:
  /// A stack of only the caller's frame, for when unwinding is not possible.
  explicit NativeStack(Caller caller);

  /// Unwinds until the stack enters `interpreter`, since the Python frames describe the rest better.
  NativeStack(Caller caller, const Unwinder& unwinder, const Library* interpreter);

  /// Whether the calling thread's stack is this one.
  bool is_current(Caller caller) const;

  /// For a stack that is not current: a hash of the first frame in which the current one differs, and of its
  /// return address there.
  uint64_t first_difference(Caller caller) const;

  size_t depth() const { return libraries_.size(); }

  /// What `is_current` reads beside this object, for a prefetch.
  const void* words() const { return slots_.data(); }

  /// A hash of the return addresses. It is equal for the same calls at any depth, in any thread.
  uint64_t fingerprint() const { return fingerprint_; }

  /// The first library that is not the shared CUDA runtime, which only ever allocates for someone else.
  const Library& owner() const;

  /// Innermost first, without the frames in `hidden`.
  std::vector<Frame> frames(const Library* hidden) const;

 private:
  struct Slot {
    const uintptr_t* place;
    uintptr_t word;
  };

  Caller caller_;
  std::vector<Slot> slots_;
  std::vector<const Library*> libraries_;  // The caller's, and then each slot's.
  uint64_t fingerprint_;
};

}  // namespace vramguard
