#include "common/files.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "common/poll.hpp"
#include "common/text.hpp"

namespace vramguard {

Error file_error(std::string_view what, const std::string& path) {
  const std::string cause = std::strerror(errno);
  return {std::string(what) + " '" + printable(path) + "': " + cause};
}

int write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, bytes.data(), bytes.size()));
    if (written > 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (written < 0 && errno == EAGAIN) {
      pollfd room{.fd = descriptor, .events = POLLOUT, .revents = 0};
      poll(&room, 1, -1);
    } else {
      return written < 0 ? errno : ENOSPC;
    }
  }
  return 0;
}

Result<void> make_folders(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST)
      return file_error("cannot make the folder", folder);
  }
  return {};
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

bool sync_folder_of(const std::string& path) {
  const Descriptor folder(open((folder_of(path) + ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return folder.get() >= 0 && (fsync(folder.get()) == 0 || errno == EINVAL);
}

Result<void> replace_file(const std::string& path, std::string_view content) {
  const std::string draft = path + ".new";
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  const bool is_good = file.get() >= 0 && write_all(file.get(), content) == 0;
  if (is_good && fdatasync(file.get()) == 0 && std::rename(draft.c_str(), path.c_str()) == 0 &&
      sync_folder_of(path))
    return {};
  Error error = file_error("cannot write", path);
  unlink(draft.c_str());
  return error;
}

FileLock::FileLock(const std::string& path, std::chrono::milliseconds timeout)
    : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
  if (file_.get() < 0) {
    outcome_ = file_error("cannot open", path);
  } else if (!poll_until(timeout, [&] { return flock(file_.get(), LOCK_EX | LOCK_NB) == 0; })) {
    outcome_ = file_error("cannot lock", path);
  }
}

// Closing would not do: a forked child may hold the file too.
FileLock::~FileLock() {
  if (!outcome_.failed() && owner_ == getpid()) flock(file_.get(), LOCK_UN);
}

}  // namespace vramguard
