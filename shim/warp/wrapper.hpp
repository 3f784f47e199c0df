#pragma once

#include <atomic>
#include <string>

#include "shim/warp/audit.hpp"
#include "shim/warp/roles.hpp"
#include "shim/warp/warp_library.hpp"

namespace vramguard::warp {

/// What stands behind one trampoline. It is never freed, and only `declare` changes what it knows.
struct Wrapper {
  Wrapper(WarpLibrary& warp, std::string_view name, void* target);

  /// Takes the argument types that Warp's Python declares, before any call. They choose its entry in the
  /// table.
  void declare(std::string_view types, size_t stack_bytes_declared);

  void forward(CallFrame& frame) const { vramguard_forward_call(&frame, target, stack_bytes); }

  /// Whether Python must look for a failure after each call.
  bool can_fail() const {
    return role == Role::native || role == Role::container || role == Role::graph || role == Role::allocator;
  }

  std::atomic<uint64_t>& place_of(uint64_t kernels) {
    return loaded_kernels.at(kernels % loaded_kernels.size());
  }

  WarpLibrary& warp;
  void* const target;
  const Role role;
  const bool works_in_place;
  const bool wants_spare;  ///< Even without an entry in the table.
  bool signature_is_sure;  ///< Declared, or of an audited version. Otherwise it is only the newest known.
  std::atomic<bool> raises_in_python{false};  ///< ctypes checks each call with our `errcheck`.
  size_t stack_bytes = 512;                   ///< Until it is declared. The largest known use is 176.
  void* const destructor;                     ///< Of the kind of object that the native is about, or null.
  Function function;                          ///< Empty without an entry in the table.
  Signature signature;
  const std::string name;
  std::atomic<uint64_t> calls_on_loan{0};
  std::array<std::atomic<uint64_t>, 32> loaded_kernels{};  ///< Of miniatures whose calls have completed.
};

/// Null past the last one.
Wrapper* wrapper_at(size_t trampoline);

}  // namespace vramguard::warp
