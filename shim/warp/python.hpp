// Raises the guard's failures in whichever Python the process runs, through its stable ABI, found at run
// time.
#pragma once

#include "shim/warp/failure.hpp"
#include "shim/warp/warp_library.hpp"

namespace vramguard::warp::python {

/// Tells each wrapper the argument types that Warp declares for it, and gives each binding that can fail an
/// `errcheck` that raises. To be called from `wp_init`, whose Python caller has just declared them all. It
/// does nothing if Python is not calling.
void prepare_bindings(WarpLibrary& warp);

/// Whether Warp's launches and copies have that `errcheck` too, which they get once a call has failed.
bool checks_launches();

/// Also called from `wp_init`: installs the import hook that plans and measures Newton's implicit-MPM solver.
void wait_for_newton();

/// Sets the calling thread's Python error. Returns false if Python is not calling.
bool set_error(const Failure& failure);

}  // namespace vramguard::warp::python
