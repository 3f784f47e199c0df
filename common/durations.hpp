#pragma once

#include <chrono>
#include <string_view>

#include "common/result.hpp"

namespace vramguard {

using Seconds = std::chrono::duration<double>;

/// Reads `30` (seconds), `30s`, `1.5 min`, `500ms` and `2h`, in any letter case. Zero is a duration too.
Result<Seconds> parse_duration(std::string_view text);

}  // namespace vramguard
