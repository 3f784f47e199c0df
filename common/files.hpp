// Writing and locking files that other processes use too.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "common/descriptor.hpp"
#include "common/result.hpp"

namespace vramguard {

/// Formats `what 'path': cause`, with the cause from `errno`.
Error file_error(std::string_view what, const std::string& path);

/// Writes every byte, waiting if the descriptor is non-blocking and full. Returns 0, or an `errno` value.
int write_all(int descriptor, std::string_view bytes);

/// Creates the folder and its missing parents, accessible to the user alone.
Result<void> make_folders(const std::string& path);

/// Up to and with the last slash. Empty if there is none.
std::string folder_of(const std::string& path);

/// Syncs the folder that contains `path`, so that a new entry survives a crash. Returns whether it could.
bool sync_folder_of(const std::string& path);

/// Replaces a file atomically: a reader finds the old content or the new, even after a crash. The caller must
/// be the only writer.
Result<void> replace_file(const std::string& path, std::string_view content);

/// Owns an exclusive `flock`, which excludes other locks in this process too. It ends with this object or
/// with the process. The lock file is created if need be, and never removed.
class FileLock {
 public:
  FileLock(const std::string& path, std::chrono::milliseconds timeout);
  ~FileLock();

  const Result<void>& outcome() const { return outcome_; }
  bool is_held_by_another() const { return outcome_.failed() && file_.get() >= 0; }

 private:
  Descriptor file_;
  pid_t owner_ = getpid();
  Result<void> outcome_;
};

}  // namespace vramguard
