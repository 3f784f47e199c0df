#pragma once

#include <algorithm>
#include <atomic>
#include <string>

#include "shim/process/config.hpp"
#include "shim/warp/audit.hpp"
#include "shim/warp/roles.hpp"
#include "shim/warp/warp_library.hpp"

namespace vramguard::warp {

/// One wrapped function of Warp's, behind one trampoline. It is never freed, and only `declare` changes its
/// signature.
struct Wrapper {
  Wrapper(WarpLibrary& warp, std::string_view name, void* target)
      : warp(warp),
        target(target),
        role(role_of(name)),
        works_in_place(warp::works_in_place(name)),
        wants_spare(works_in_place || writes_matrix(name)),
        signature_is_sure(warp.is_audited),
        destructor(
            role == Role::native
                ? destructor_for(name, [&](const std::string& other) { return warp.symbol(other.c_str()); })
                : nullptr),
        name(name) {
    // The arguments of Warp's allocators are only compared with what the driver shows, so a guess at them is
    // safe.
    if (role == Role::native && !warp.is_audited) return;
    const std::vector<Function> table = audited_functions(warp.version);
    if (const auto entry = std::ranges::find(table, name, &Function::name); entry != table.end())
      function = *entry;
    signature = Signature(function.signature);
  }

  /// Takes the argument types that Warp's Python declares, before any call. They choose its entry in the
  /// table.
  void declare(std::string_view types, size_t stack_bytes_declared) {
    stack_bytes = stack_bytes_declared;
    signature_is_sure = true;
    const bool uses_table = role != Role::native || config().settings.warp_table != WarpTable::off;
    const auto entry = uses_table ? function_declared_as(name, types) : std::nullopt;
    function = entry.value_or(Function{});
    signature = Signature(entry ? entry->signature : types);
  }

  void forward(CallFrame& frame) const { vramguard_forward_call(&frame, target, stack_bytes); }

  /// Whether Python must look for a failure after each call.
  bool can_fail() const {
    return role == Role::native || role == Role::container || role == Role::graph || role == Role::allocator;
  }

  std::atomic<uint64_t>& loaded_kernels_slot(uint64_t kernels) {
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
