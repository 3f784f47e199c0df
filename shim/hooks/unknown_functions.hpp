// Driver functions that are newer than the shim, or are for interop. They may queue work or begin a capture
// where spill cannot see it, so with spill on the program gets a stub in their place, whose first call stops
// moves.
#pragma once

#include <string_view>

namespace vramguard {

/// hooks.def and unhooked.def together have every function of this version's headers. `Hazard::describe`
/// names it too.
inline constexpr int kNewestKnownCuda = 13050;

/// For an exported symbol, or a name as `cuGetProcAddress` takes it. False for what needs a stub.
bool is_known_function(std::string_view name);

/// What to call in place of `function`, with any arguments. Spill must be on.
void* stub_for_unknown(std::string_view name, void* function) noexcept;

/// For a `dlsym` of `name`: the driver's own function if that needs a stub, or else null.
void* unknown_export(const char* name) noexcept;

/// After a `dlsym` of a driver function, by which cuFile shows that it is being put to work.
void note_driver_lookup(const void* caller) noexcept;

/// A `dlsym` follows nearly every `dlopen`, and so is the last sign before a new library is put to work.
void note_other_lookup(const char* name, const void* caller) noexcept;

/// Whether spill exists, and wants to hear of every `dlsym`.
inline constinit bool spill_watches_lookups = false;

}  // namespace vramguard
