#include "cli/sweep/result_files.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "common/text.hpp"

namespace vramguard::cli {

namespace fs = std::filesystem;

std::map<std::string, ResultFiles::Stamp> ResultFiles::stamps() const {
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
    for (const auto& entry :
         fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied, is_no_folder))
      add(entry.path());
  }
  return stamps;
}

void ResultFiles::before_run() {
  // Some file systems keep whole seconds, in which two short runs would write at the same time.
  for (const std::string& path : last_written_) {
    std::error_code is_gone;
    const auto time = fs::last_write_time(path, is_gone);
    if (!is_gone) fs::last_write_time(path, time - std::chrono::seconds(2), is_gone);
  }
  stamps_before_ = stamps();
}

Files ResultFiles::read_written() {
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

}  // namespace vramguard::cli
