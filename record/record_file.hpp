#pragma once

#include <cstdint>
#include <string>

#include "common/result.hpp"
#include "record/this_run.hpp"

namespace vramguard::record {

/// Whether a file of this size is within RLIMIT_FSIZE. Exceeding that limit would kill the process.
bool file_may_have(uint64_t bytes);

struct MappedFile {
  void* memory;
  std::string path;
  const char* why_elsewhere;  ///< What stood in the way at the path that was asked for. Null if nothing did.
};

/// Maps `bytes` of a new record file for writing, private to the user, in place of an earlier run's record
/// and of those that the same run left beside it. All is zeroed but the ring of events. If the file holds
/// anything else, the name gains the pid, and then a count.
Result<MappedFile> map_file(const std::string& path, size_t bytes, const RunIdentity& run);

/// Notes that a new run has begun, in each record of a `--report` pattern that nobody is writing. That run
/// may have fewer processes, or never allocate, and so not replace them.
void note_later_run(const std::string& pattern, uint64_t started_unix_ms);

/// Writes a whole record, private to the user, in place of an earlier one. Returns 0 or the cause: EBUSY if a
/// living process is writing there, and EEXIST if the file holds anything else, or the record of a process of
/// this run.
int save_file(const std::string& path, std::string_view content);

/// Whether the file starts as a record does.
bool is_record(const std::string& path);

}  // namespace vramguard::record
