#include "record/record_file.hpp"

#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>

#include "common/descriptor.hpp"
#include "common/function_ref.hpp"
#include "common/output_file.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"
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
  if (fstat(file, &status) == 0 && status.st_nlink == 0) return EBUSY;  // Its last holder has removed it.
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

/// Whether process `pid` could have written `path` under a `--report` pattern, or beside that name.
bool is_name_for(std::string_view path, std::string_view pattern, uint32_t pid) {
  const auto skip = [&](std::string_view text) {
    const bool is_there = path.starts_with(text);
    if (is_there) path.remove_prefix(text.size());
    return is_there;
  };
  for (size_t i = 0; i < pattern.size(); ++i) {
    const bool is_code = pattern[i] == '%' && i + 1 < pattern.size();
    if (pattern[i] == '%') ++i;
    const std::string_view digits = path.substr(0, path.find_first_not_of("0123456789"));
    const bool is_pid = is_code && pattern[i] == 'p';
    if (!skip(is_pid ? std::to_string(pid) : is_code && pattern[i] == 'r' ? digits : pattern.substr(i, 1)))
      return false;
  }
  return path.empty() ||
         (skip("." + std::to_string(pid)) && (path.empty() || (skip(".") && parse_count(path))));
}

/// Visits, locked, each record that was written under a `--report` pattern and that nobody is writing.
void for_each_idle_record(std::string_view pattern,
                          FunctionRef<void(const std::string& path, int file, const FileStart&)> visit) {
  std::string wildcards;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const bool is_number = pattern[i] == '%' && pattern.substr(++i, 1) != "%";
    if (!is_number && std::string_view("*?[\\").find(pattern[i]) != std::string_view::npos) wildcards += '\\';
    wildcards += is_number ? "[0-9]*" : pattern.substr(i, 1);
  }
  glob_t found{};
  glob((wildcards + "*").c_str(), GLOB_NOSORT, nullptr, &found);
  const std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  for (const std::string& path : paths) {
    if (!is_record(path)) continue;
    const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
    auto start = read_start(file.get());
    if (!start || !is_name_for(path, pattern, start->header.pid) || take(file.get()) != 0) continue;
    start = read_start(file.get());  // It may have been replaced before we had the lock.
    if (start) visit(path, file.get(), *start);
  }
}

/// The records that other processes of an earlier run wrote beside `path`. The caller holds that one's lock.
void remove_records_beside(const std::string& path, uint64_t run_id) {
  for_each_idle_record(as_report_pattern(path), [&](const std::string& other, int, const FileStart& start) {
    if (other == path || start.run.id != run_id) return;
    if (const auto old = read(other); old && old->process.is_snapshot == 0) unlink(other.c_str());
  });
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
    if (const auto old = read_start(file.get()); old && count == 0) remove_records_beside(path, old->run.id);
    const auto memory = map_taken(file.get(), name, bytes);
    if (!memory) return memory.error();
    return MappedFile{*memory, name, first_obstacle};
  }
  return Error{"every name beside it is taken"};
}

void note_later_run(const std::string& pattern, uint64_t started_unix_ms) {
  if (!file_may_have(sizeof(FileStart))) return;
  for_each_idle_record(pattern, [&](const std::string&, int file, const FileStart& start) {
    if (start.header.started_unix_ms > started_unix_ms) return;
    [[maybe_unused]] const auto written =
        pwrite(file, &started_unix_ms, sizeof started_unix_ms,
               offsetof(FileStart, run) + offsetof(RunBlock, later_run_unix_ms));
  });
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
