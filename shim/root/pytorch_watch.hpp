// How much of PyTorch's cache is in use, learnt without Python.
//
// PyTorch's caching allocator tells its profiler of each block that it hands out or takes back, with the
// total in use, whether or not a profiler is running. The shim redirects that one call of that one library,
// stores the total, and tells spill which bytes are dead. No other process sees anything of this.
#pragma once

#include "record/libraries.hpp"

namespace vramguard {

/// Starts listening if `library`, whose call is under way, is PyTorch's allocator. With a PyTorch that makes
/// no such call, reports say nothing of its idle cache.
void watch_pytorch(const Library& library);

/// The same, and returns whether each of that library's blocks will be heard of.
bool is_watched_pytorch(const Library& library);

}  // namespace vramguard
