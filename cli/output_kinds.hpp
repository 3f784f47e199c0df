// The files that the command writes, and how an earlier one of each kind is recognized.
#pragma once

#include "common/output_file.hpp"

namespace vramguard::cli {

extern const OutputKind kPageOutput;
extern const OutputKind kTraceOutput;
extern const OutputKind kTorchSnapshotOutput;
extern const OutputKind kJunitOutput;
extern const OutputKind kMetricsOutput;

/// Fails if `flag` names an existing file of another kind. It changes nothing.
Result<void> check_replaceable(std::string_view flag, const std::string& path, const OutputKind& kind);

}  // namespace vramguard::cli
