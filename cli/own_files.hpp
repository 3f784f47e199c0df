// The files that come with the command, in a build folder, a wheel or a prefix.
#pragma once

#include <filesystem>

#include "common/result.hpp"

namespace vramguard::cli {

/// Finds one of those files. `built` is its path within a build folder, and `installed` its path within an
/// installation's `vramguard` folder.
Result<std::filesystem::path> locate(const std::filesystem::path& built,
                                     const std::filesystem::path& installed);

}  // namespace vramguard::cli
