#pragma once

#include <string>
#include <vector>

namespace vramguard::cli {

/// Aligns every column to the right, except the last, which is not padded.
std::string as_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace vramguard::cli
