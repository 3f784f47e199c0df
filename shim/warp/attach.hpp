// Finds each Warp in the process, and sends the calls to it through the guard.
#pragma once

#include "common/function_ref.hpp"

namespace vramguard::warp {

/// What `dlsym` should return in place of `function`, or null to leave the lookup alone. The first lookup in
/// each loaded Warp also redirects that Warp's calls to its own allocators and natives.
void* wrapper_for(const char* name, void* function);

/// For a lookup of a driver function. A program that is linked against Warp looks none of Warp's functions
/// up, so the first sign of it is that `wp_init` asks for the driver.
void attach_if_warp_starts(const char* name, void* caller) noexcept;

/// Redirects the calls of whatever is linked against a Warp, and was loaded since this was last called.
void guard_new_libraries() noexcept;

/// Whether any Warp is guarded. A plain flag, since the first look at a `dlsym` may call nothing.
extern constinit bool is_attached;

struct WarpLibrary;
void for_each_warp(FunctionRef<void(const WarpLibrary&)> visit);

}  // namespace vramguard::warp
