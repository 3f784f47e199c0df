// Calls to Warp's own allocator, from a native or from Python.
#pragma once

#include "shim/warp/wrapper.hpp"

namespace vramguard::warp {

void run_allocator(Wrapper& wrapper, CallFrame& frame);
void run_deallocator(Wrapper& wrapper, CallFrame& frame);

/// Ends an object, whose frees must skip the buffers that it has lost.
void run_destructor(Wrapper& wrapper, CallFrame& frame);

/// For every free at the driver, and earlier for those through Warp's own function, which puts them off
/// during a capture. Returns false if the guard takes it upon itself.
bool may_free(CUdeviceptr address);

}  // namespace vramguard::warp
