#pragma once

#include <array>
#include <string_view>

namespace vramguard {

/// The versions of Warp whose natives shim/warp/audit.cpp describes, oldest first.
inline constexpr std::array<std::string_view, 3> kAuditedWarps{"1.18.0", "1.19.0", "1.20.1"};

}  // namespace vramguard
