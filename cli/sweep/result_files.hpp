#pragma once

#include <sys/stat.h>
#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/runner/trial.hpp"
#include "common/text.hpp"

namespace vramguard::cli {

/// The files and folders that `--compare` names. It tells what a run wrote there from what was there before,
/// so that an earlier run's result never passes for a later one's. It removes nothing.
class ResultFiles {
 public:
  explicit ResultFiles(std::vector<std::string> paths) : paths_(std::move(paths)) {}

  void before_run() {
    // Some file systems keep whole seconds, in which two short runs would write at the same time.
    for (const std::string& path : last_written_) {
      std::error_code is_gone;
      const auto time = std::filesystem::last_write_time(path, is_gone);
      if (!is_gone) std::filesystem::last_write_time(path, time - std::chrono::seconds(2), is_gone);
    }
    stamps_before_ = stamps();
  }

  /// Those that were written since `before_run`.
  Files read_written() {
    Files files;
    last_written_.clear();
    for (const auto& [path, stamp] : stamps()) {
      const auto before = stamps_before_.find(path);
      if (before != stamps_before_.end() && before->second == stamp) continue;
      last_written_.push_back(path);
      if (auto content = read_file(path)) files[path] = std::move(*content);
    }
    return files;
  }

 private:
  using Stamp = std::array<int64_t, 5>;  // Changes whenever the file is written.

  std::map<std::string, Stamp> stamps() const {
    std::map<std::string, Stamp> stamps;
    const auto add = [&](const std::string& path) {
      struct stat file{};
      if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return;
      stamps[path] = {static_cast<int64_t>(file.st_ino), file.st_mtim.tv_sec, file.st_mtim.tv_nsec,
                      file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    };
    for (const std::string& path : paths_) {
      add(path);
      std::error_code is_no_folder;
      for (const auto& entry : std::filesystem::recursive_directory_iterator(
               path, std::filesystem::directory_options::skip_permission_denied, is_no_folder))
        add(entry.path());
    }
    return stamps;
  }

  std::vector<std::string> paths_;
  std::map<std::string, Stamp> stamps_before_;
  std::vector<std::string> last_written_;
};

}  // namespace vramguard::cli
