// Which run a record is from, and whether several belong together.
#pragma once

#include <span>
#include <string>

#include "cli/render/ranks.hpp"

namespace vramguard::cli {

/// `2026-03-01 14:05:09 UTC`.
std::string format_time(uint64_t unix_ms);

/// `The run began at 2026-03-01 14:05:09 UTC.`
std::string beginning_of(const record::Run& run);

/// For a view with no place for a warning: `run of 2026-03-01 14:05:09 UTC`, and what is wrong with that run.
std::string label_origin(const record::Run& run, bool is_mixed);

/// The warning that a later run was to replace the record, and has not. Empty if there was no such run.
std::string describe_later_run(const record::Run& run);

/// Names each run with its start and its ranks, if the records are not of one. Empty if they are. srun and
/// mpirun start a run for each rank, so runs count as one if they overlap in time and share no rank.
std::string describe_mixture(std::span<const Rank> ranks);

}  // namespace vramguard::cli
