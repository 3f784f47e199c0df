// Which existing files count as logs.
#pragma once

#include <string>

namespace vramguard {

/// Whether lines may be appended there: nothing is there yet, or a log of ours, or text under a log's name.
bool may_be_log(const std::string& path);

}  // namespace vramguard
