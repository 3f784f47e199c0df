#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace vramguard::cli {

/// Contents, by path.
using Files = std::map<std::string, std::string>;

/// The files and folders that `--compare` names. It tells what a run wrote there from what was there before,
/// so that an earlier run's result never passes for a later one's. It removes nothing.
class ResultFiles {
 public:
  explicit ResultFiles(std::vector<std::string> paths) : paths_(std::move(paths)) {}

  void before_run();

  /// Those that were written since `before_run`.
  Files read_written();

 private:
  using Stamp = std::array<int64_t, 5>;  // Changes whenever the file is written.

  std::map<std::string, Stamp> stamps() const;

  std::vector<std::string> paths_;
  std::map<std::string, Stamp> stamps_before_;
  std::vector<std::string> last_written_;
};

}  // namespace vramguard::cli
