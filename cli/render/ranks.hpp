// Several records as one job: what every view of them shares.
#pragma once

#include "record/record_reader.hpp"

namespace vramguard::cli {

struct Rank {
  const record::Run* run;
  std::string label;  ///< `rank 1, pid 4012`, and the host if there are several.
  uint64_t start;     ///< Nanoseconds after the earliest record's start, by the hosts' clocks.
};

/// In order of rank.
std::vector<Rank> as_ranks(std::span<const record::Run> runs);

/// `Warp (pool)`, or the Warp native in place of the framework.
std::string owner_of(const record::Site& site);

/// Empty for a column that no site uses.
std::array<std::string, record::kColumns> column_names(const record::Run& run);

/// The devices that it has sites on, in order.
std::vector<int32_t> devices_of(const record::Run& run);

/// The limits of those devices together. Zero is none.
uint64_t limit_of(const record::Run& run);

/// The device memory that it held when the record ended, with the loans.
uint64_t held_at_end(const record::Run& run);

/// `It exited with status 1.`
std::string ending_of(const record::Run& run);

/// For a table: `1`, `SIGABRT`, `running`, `no exit`, or `-`.
std::string short_ending_of(const record::Run& run);

}  // namespace vramguard::cli
