// Changing files that other processes use too.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "common/descriptor.hpp"
#include "common/result.hpp"

namespace vramguard {

/// `what 'path': ` and the cause that `errno` has.
Error file_error(std::string_view what, const std::string& path);

/// Waits for room if the descriptor does not block. Returns 0, or the cause as `errno` would have it.
int write_all(int descriptor, std::string_view bytes);

/// The folder and all above it. New ones are private to the user.
std::optional<Error> make_folders(const std::string& path);

/// Makes the entry of a new file or folder last through a crash.
bool sync_folder_of(const std::string& path);

/// A reader finds the old content or the new, whole, after a crash too. The caller must be the only writer.
std::optional<Error> replace_file(const std::string& path, std::string_view content);

/// Keeps out other holders, in this process too. It ends with the process. The file is made if need be, and
/// stays.
class FileLock {
 public:
  FileLock(const std::string& path, std::chrono::milliseconds patience);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  const std::optional<Error>& error() const { return error_; }
  bool is_held_by_another() const { return error_ && file_.get() >= 0; }

 private:
  Descriptor file_;
  pid_t owner_ = getpid();
  std::optional<Error> error_;
};

}  // namespace vramguard
