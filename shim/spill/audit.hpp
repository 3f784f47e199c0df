#pragma once

#include "shim/spill/parts.hpp"

namespace vramguard::spill {

/// Runs closed work with every extent that it is not thought to need unmapped, and those that it is thought
/// only to read protected, and waits for it. If that was wrong, the work faults, and the log names it.
/// Nothing, without a call of `forward`, if no stall is possible.
std::optional<CUresult> audit(const Parts& parts, Device& device, const Work& work, Forward forward);

}  // namespace vramguard::spill
