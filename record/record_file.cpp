#include "record/record_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <optional>

#include "common/descriptor.hpp"
#include "common/output_file.hpp"
#include "record/record_reader.hpp"

namespace vramguard::record {
namespace {

bool starts_as_record(int file) {
  std::array<char, kMagic.size()> start{};
  return pread(file, start.data(), start.size(), 0) > 0 && start == kMagic;
}

/// Locks a file that is empty or a record. Returns 0, or an `errno` value. The lock lasts as long as the
/// mapping does. A file system without locks cannot say that the file is in use.
int take(int file) {
  struct stat status{};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) return S_ISDIR(status.st_mode) ? EISDIR : EEXIST;
  if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return EBUSY;
  return lseek(file, 0, SEEK_END) == 0 || starts_as_record(file) ? 0 : EEXIST;
}

/// Takes the disk space now, since a mapped page that finds none kills the process. The file never gets
/// shorter, in case it is mapped by a process whose lock we could not see.
int make_room(int file, size_t bytes) {
  return file_may_have(bytes) ? posix_fallocate(file, 0, static_cast<off_t>(bytes)) : EFBIG;
}

/// Nothing for a record from before runs had names, or any other file.
std::optional<FileStart> read_start(int file) {
  FileStart start{};  // NOLINT(bugprone-invalid-enum-default-initialization): read over at once
  const bool is_whole = pread(file, &start, sizeof start, 0) == sizeof start;
  return is_whole && start.run_start.type == BlockType::run ? std::optional(start) : std::nullopt;
}

/// Why the file may not be overwritten. Null if it may, and it is then locked.
const char* obstacle_in(int file, const RunIdentity& run) {
  if (const int cause = take(file); cause != 0) return cause == EBUSY ? "is in use" : "is not a record";
  const auto old = read_start(file);
  // Under srun or mpirun each rank is a run of its own, so the time counts too.
  const bool is_current = old && (old->run.id == run.id || old->header.started_unix_ms > run.started_unix_ms);
  return is_current ? "holds the record of another process of this run" : nullptr;
}

/// Whether it is the record of one of this run's processes. A snapshot is not.
bool is_of_this_run(const std::string& path) {
  if (run_id_of(path) != this_run().id) return false;
  const auto old = read(path);
  return old && old->process.is_snapshot == 0;
}

/// Refuses a path that is not a regular file, or is the program's own output. No other name is tried then.
Result<void> check_kind(const std::string& path) {
  struct stat target{};
  if (stat(path.c_str(), &target) != 0) return {};
  if (!S_ISREG(target.st_mode))
    return Error{S_ISDIR(target.st_mode) ? std::strerror(EISDIR) : "a record needs a regular file"};
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own{};
    if (fstat(stream, &own) == 0 && own.st_dev == target.st_dev && own.st_ino == target.st_ino)
      return Error{"the program's own output goes there"};
  }
  return {};
}

Result<void*> map_taken(int file, const std::string& name, size_t bytes) {
  const bool is_new = lseek(file, 0, SEEK_END) == 0;
  if (const int cause = make_room(file, bytes); cause != 0) {
    if (is_new) unlink(name.c_str());
    return Error{std::strerror(cause)};
  }
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return Error{std::strerror(errno)};
  fchmod(file, S_IRUSR | S_IWUSR);
  if (!is_new) std::memset(memory, 0, kBlockBytes + sizeof(TimelineHeader));
  return memory;
}

}  // namespace

bool file_may_have(uint64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= bytes;
}

Result<MappedFile> map_file(const std::string& path, size_t bytes, const RunIdentity& run) {
  constexpr int kMostNames = 1000;  // A pid comes again with each `exec`.
  if (const auto result = check_kind(path); result.failed()) return result.error();
  const char* first_obstacle = nullptr;
  for (int count = 0; count < kMostNames; ++count) {
    std::string name = path;
    if (count > 0) name += "." + std::to_string(getpid());
    if (count > 1) name += "." + std::to_string(count);
    const Descriptor file(open(name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR));
    if (file.get() < 0) return Error{std::strerror(errno)};
    if (const char* obstacle = obstacle_in(file.get(), run)) {
      if (count == 0) first_obstacle = obstacle;
      continue;
    }
    const auto memory = map_taken(file.get(), name, bytes);
    if (!memory) return memory.error();
    return MappedFile{*memory, name, first_obstacle};
  }
  return Error{"every name beside it is taken"};
}

void note_later_run(const std::string& path, uint64_t started_unix_ms) {
  if (!is_record(path) || !file_may_have(sizeof(FileStart))) return;
  const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (take(file.get()) != 0 || !read_start(file.get())) return;
  [[maybe_unused]] const auto written =
      pwrite(file.get(), &started_unix_ms, sizeof started_unix_ms,
             offsetof(FileStart, run) + offsetof(RunBlock, later_run_unix_ms));
}

int save_file(const std::string& path, std::string_view content) {
  const Descriptor old(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (old.get() < 0 && errno != ENOENT) return errno;
  if (const int cause = old.get() >= 0 ? take(old.get()) : 0; cause != 0) return cause;
  if (is_of_this_run(path)) return EEXIST;
  if (!file_may_have(content.size())) return EFBIG;
  OutputFile file(path, {.name = "record", .is_private = true});
  file.write(content);
  if (file.finish().failed()) return errno;
  chmod(path.c_str(), S_IRUSR | S_IWUSR);
  return 0;
}

bool is_record(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  return starts_as_record(Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

}  // namespace vramguard::record
