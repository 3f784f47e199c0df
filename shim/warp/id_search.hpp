// Finds the ids of half-built objects in the arrays that work is given. Newton, for one, hands its kernels an
// array of mesh ids.
#pragma once

#include <span>

#include "shim/core/core.hpp"
#include "shim/warp/reach.hpp"

namespace vramguard::warp {

/// Why work on `stream` that gets these pointers must be refused, if it must. It waits for the stream only if
/// an array has not been searched since it was last copied to.
std::optional<std::string> search_for_ids(Core& core, std::span<const Pointer> pointers, CUstream stream,
                                          std::span<const Quarantine::Mark> marks);

}  // namespace vramguard::warp
