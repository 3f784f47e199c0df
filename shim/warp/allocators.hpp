// Calls to Warp's own allocator, from a native or from Python.
#pragma once

#include "shim/warp/wrapper.hpp"

namespace vramguard::warp {

void run_allocator(Wrapper& wrapper, CallFrame& frame);
void run_deallocator(Wrapper& wrapper, CallFrame& frame);

/// Ends an object, whose frees must skip the buffers that it has lost.
void run_destructor(Wrapper& wrapper, CallFrame& frame);

}  // namespace vramguard::warp
