// What the guard tells the user: what happened, the numbers, and the way out.
#pragma once

#include "shim/core/core.hpp"
#include "shim/warp/failure.hpp"
#include "shim/warp/wrapper.hpp"

namespace vramguard::warp {

/// Also makes it the process's latest report. `damage` is a sentence about the state that the call left,
/// or null.
[[gnu::cold]] Failure report_failure(Core& core, const std::string& native, const Shortfall& shortfall,
                                     const char* damage);

Failure report_impossible_request(const std::string& native, uint64_t bytes, const char* damage);

/// For a call that completed on borrowed memory.
[[gnu::cold]] void announce_loan(Wrapper& wrapper, const NativeScope& call);

}  // namespace vramguard::warp
