#include "common/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <climits>
#include <cstdio>
#include <cstdlib>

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

std::string draft_beside(const std::string& path) {
  const auto now = static_cast<uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
  return folder_of(path) + ".vramguard-" + std::to_string(gettid()) + "-" + to_hex(now);
}

}  // namespace

bool would_replace_other_kind(const std::string& path, const OutputKind& kind) {
  struct stat old{};
  if (kind.recognizes == nullptr || stat(path.c_str(), &old) != 0) return false;
  if (!S_ISREG(old.st_mode) || old.st_size == 0 || stream_that_is(old) >= 0) return false;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4 * kKiB> start{};
  const ssize_t size = file.get() < 0 ? -1 : read(file.get(), start.data(), start.size());
  return size < 0 || !kind.recognizes({start.data(), static_cast<size_t>(size)});
}

OutputFile::OutputFile(std::string path, OutputKind kind)
    : path_(std::move(path)), kind_(kind), target_(path_) {
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (const int stream = exists ? stream_that_is(old) : -1; stream >= 0) {
    file_ = fcntl(stream, F_DUPFD_CLOEXEC, 0);
  } else if (exists && !S_ISREG(old.st_mode)) {
    file_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    start_draft();
    const mode_t kept = kind_.is_private && !kind_.stays_shared ? 0700 : 0777;
    if (exists && file_ >= 0) fchmod(file_, old.st_mode & kept);
  }
  cause_ = file_ < 0 ? errno : 0;
}

// A draft without a name goes with a process that is killed. Not every file system has those.
void OutputFile::start_draft() {
  if (std::array<char, PATH_MAX> real{}; realpath(path_.c_str(), real.data()) != nullptr)
    target_ = real.data();
  const mode_t mode = kind_.is_private ? 0600 : 0666;
  if (access("/proc/self/fd", X_OK) == 0)
    file_ = open((folder_of(target_) + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  is_nameless_ = file_ >= 0;
  if (is_nameless_) return;
  std::string draft = draft_beside(target_);
  file_ = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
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
  if (cause_ == 0) cause_ = write_all(file_, bytes);
}

Result<void> OutputFile::finish() {
  flush();
  if (would_replace_other_kind(path_, kind_)) {
    Error error{"will not replace '" + printable(path_) + "', which is not a " + std::string(kind_.name)};
    errno = EEXIST;
    return error;
  }
  if (cause_ == 0 && is_nameless_) name_draft();
  if (cause_ == 0 && close(std::exchange(file_, -1)) != 0) cause_ = errno;
  if (cause_ == 0 && !draft_.empty() && std::rename(draft_.c_str(), target_.c_str()) != 0) cause_ = errno;
  if (cause_ == 0) {
    draft_.clear();
    return {};
  }
  errno = cause_;
  return file_error("cannot write", path_);
}

}  // namespace vramguard
