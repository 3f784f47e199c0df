// The files that the command writes, and how an earlier one of each kind is recognized.
#pragma once

#include "common/output_file.hpp"

namespace vramguard::cli {

extern const OutputKind kPageOutput;
extern const OutputKind kTraceOutput;
extern const OutputKind kTorchSnapshotOutput;
extern const OutputKind kJunitOutput;
extern const OutputKind kMetricsOutput;

/// The wrong call, if `flag` names a file of another kind. Changes nothing.
Result<void> check_replaceable(std::string_view flag, const std::string& path, const OutputKind& kind);

/// Whether lines may be appended there: nothing is there yet, or a log of ours, or text under a log's name.
bool may_be_log(const std::string& path);

}  // namespace vramguard::cli
