// Wraps a function without knowing its signature.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "shim/loader/trampoline_layout.h"

namespace vramguard {

#ifdef __x86_64__
inline constexpr size_t kIntegerRegisters = 6;
inline constexpr bool kLargeStructsGoOnTheStack = true;
#else
inline constexpr size_t kIntegerRegisters = 8;
inline constexpr bool kLargeStructsGoOnTheStack = false;  // They go by address.
#endif

/// A call caught on its way in: the argument registers, and where the rest of the arguments lie.
struct alignas(16) CallFrame {
  std::array<std::array<uint64_t, 2>, 8> vectors;  ///< The first few also carry a result back.
  std::array<uint64_t, 8> integers;
  const uint64_t* stack;
  uint64_t result;
  uint64_t second_result;   ///< The other half of a struct that comes back in registers.
  uint64_t result_address;  ///< On aarch64, where a larger one is to be written.
};
static_assert(offsetof(CallFrame, integers) == FRAME_INTEGERS && offsetof(CallFrame, stack) == FRAME_STACK &&
              offsetof(CallFrame, result) == FRAME_RESULT &&
              offsetof(CallFrame, second_result) == FRAME_SECOND_RESULT &&
              offsetof(CallFrame, result_address) == FRAME_RESULT_ADDRESS &&
              sizeof(CallFrame) == FRAME_BYTES);

extern "C" {
/// Makes the caught call, and stores its result in the frame. `stack_bytes`, a multiple of 16, is at least
/// what the arguments take on the stack.
void vramguard_forward_call(CallFrame* frame, void* function, size_t stack_bytes);

/// Where every trampoline leads. The caller gets back whatever result the frame holds afterwards.
void vramguard_dispatch_call(CallFrame* frame, uint32_t trampoline) noexcept;

void vramguard_trampolines();
}

inline void* trampoline(size_t index) {
  return reinterpret_cast<char*>(&vramguard_trampolines) + index * TRAMPOLINE_BYTES;
}

}  // namespace vramguard
