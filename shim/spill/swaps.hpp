#pragma once

#include "shim/spill/space.hpp"
#include "vmm/placement/placement.hpp"

namespace vramguard::spill {

/// Has the engine make the swaps of one stall, as a pipeline: while one pair is remapped, the next victims
/// are being copied out and the last arrivals in. Returns how many of the swaps, from the first, were made.
/// None is under way afterwards.
size_t make_swaps(const Services& services, Space& space, std::span<const vmm::Swap> swaps);

}  // namespace vramguard::spill
