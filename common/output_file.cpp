#include "common/output_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "common/files.hpp"
#include "common/sizes.hpp"
#include "common/text.hpp"

namespace vramguard {
namespace {

/// -1 if the file is neither standard output nor standard error.
int stream_that_is(const struct stat& file) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own{};
    if (fstat(stream, &own) == 0 && own.st_dev == file.st_dev && own.st_ino == file.st_ino &&
        (fcntl(stream, F_GETFL) & O_ACCMODE) != O_RDONLY)
      return stream;
  }
  return -1;
}

std::string folder_of(const std::string& path) {
  return path.substr(0, path.size() - file_name(path).size());
}

std::string draft_beside(const std::string& path) {
  const auto now = static_cast<uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
  return folder_of(path) + ".vramguard-" + std::to_string(gettid()) + "-" + to_hex(now);
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)), target_(path_) {
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (const int stream = exists ? stream_that_is(old) : -1; stream >= 0) {
    file_ = fcntl(stream, F_DUPFD_CLOEXEC, 0);
  } else if (exists && !S_ISREG(old.st_mode)) {
    file_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    start_draft();
    if (exists && file_ >= 0) fchmod(file_, old.st_mode & 0777);
  }
  cause_ = file_ < 0 ? errno : 0;
}

// A draft without a name goes with a process that is killed. Not every file system has those.
void OutputFile::start_draft() {
  if (std::array<char, PATH_MAX> real{}; realpath(path_.c_str(), real.data()) != nullptr)
    target_ = real.data();
  if (access("/proc/self/fd", X_OK) == 0)
    file_ = open((folder_of(target_) + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  is_nameless_ = file_ >= 0;
  if (is_nameless_) return;
  std::string draft = draft_beside(target_);
  file_ = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file_ >= 0) draft_ = std::move(draft);
}

void OutputFile::name_draft() {
  std::string draft = draft_beside(target_);
  const std::string own = "/proc/self/fd/" + std::to_string(file_);
  if (linkat(AT_FDCWD, own.c_str(), AT_FDCWD, draft.c_str(), AT_SYMLINK_FOLLOW) == 0) {
    draft_ = std::move(draft);
  } else {
    cause_ = errno;
  }
}

OutputFile::~OutputFile() {
  const int cause = errno;
  if (file_ >= 0) close(file_);
  if (!draft_.empty()) unlink(draft_.c_str());
  errno = cause;
}

void OutputFile::write(std::string_view bytes) {
  if (pending_.size() + bytes.size() <= kMiB) {
    pending_ += bytes;
    return;
  }
  flush();
  put(bytes);
}

void OutputFile::flush() {
  put(pending_);
  pending_.clear();
}

void OutputFile::put(std::string_view bytes) {
  while (cause_ == 0 && !bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(file_, bytes.data(), bytes.size()));
    if (written > 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (written < 0 && errno == EAGAIN) {  // Standard output may have been made non-blocking.
      pollfd room{.fd = file_, .events = POLLOUT, .revents = 0};
      poll(&room, 1, -1);
    } else {
      cause_ = written < 0 ? errno : ENOSPC;
    }
  }
}

std::optional<Error> OutputFile::finish() {
  flush();
  if (cause_ == 0 && is_nameless_) name_draft();
  if (cause_ == 0 && close(std::exchange(file_, -1)) != 0) cause_ = errno;
  if (cause_ == 0 && !draft_.empty() && std::rename(draft_.c_str(), target_.c_str()) != 0) cause_ = errno;
  if (cause_ == 0) {
    draft_.clear();
    return std::nullopt;
  }
  errno = cause_;
  return file_error("cannot write", path_);
}

}  // namespace vramguard
