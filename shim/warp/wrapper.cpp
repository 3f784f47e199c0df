#include "shim/warp/wrapper.hpp"

#include <algorithm>

#include "shim/process/config.hpp"

namespace vramguard::warp {

Wrapper::Wrapper(WarpLibrary& warp, std::string_view name, void* target)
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

void Wrapper::declare(std::string_view types, size_t stack_bytes_declared) {
  stack_bytes = stack_bytes_declared;
  signature_is_sure = true;
  const bool uses_table = role != Role::native || config().settings.warp_table != WarpTable::off;
  const auto entry = uses_table ? function_declared_as(name, types) : std::nullopt;
  function = entry.value_or(Function{});
  signature = Signature(entry ? entry->signature : types);
}

}  // namespace vramguard::warp
