// With spill on, what Warp allocates during a capture is movable, and no node of the graph. It is served
// above Warp's allocator, which would go looking for the node.
#pragma once

#include "shim/warp/wrapper.hpp"

namespace vramguard::warp {

// Spill must be on. Each returns false to leave the call to Warp.
bool allocate_for_graph(const Wrapper& wrapper, CallFrame& frame);
bool free_for_graph(CUdeviceptr address);

}  // namespace vramguard::warp
