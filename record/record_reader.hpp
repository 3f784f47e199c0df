#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/result.hpp"
#include "record/demand_format.hpp"
#include "record/frame.hpp"
#include "record/spill_cost.hpp"
#include "record/timeline_reader.hpp"

namespace vramguard::record {

/// A site as it is read back, with its texts and frames resolved.
struct Site : SiteBlock {
  std::string library_name;
  std::string native_name;
  std::vector<Frame> stack;
  std::string holder;   ///< As `holder_of` names it.
  uint32_t offset = 0;  ///< By which events name it.
  TrackBlock track{};   ///< Zeroed if it has none.

  /// What the site held at the end, including loans. For a graph, its part of the shared reserve.
  uint64_t held_at_end() const {
    return kind == Kind::graph && track.site != 0 ? track.bytes.value : live_bytes.value + lent_bytes.value;
  }
};

/// The contents of one process's record.
struct Run {
  Header header{};
  CrashBlock crash{};
  ProcessBlock process{};
  RunBlock run{};             ///< A record that names no run has the id zero, and its process's start.
  std::string unread_python;  ///< Its Python, if the frames of that could not be read.
  std::string host;
  std::vector<std::string> command;  ///< With its secrets masked.
  std::vector<Site> sites;
  DemandBlock demand{};             ///< Zeroed in a record of version 0.1.0.
  std::vector<GrowthBlock> growth;  ///< With those that have levelled off since.
  std::vector<TensorBlock> tensors;
  std::optional<SpillBlock> spill;
  std::optional<History> history;
  bool is_cut = false;  ///< The file ends early or is damaged, and this is what came before.
  /// Unknown where the file has no locks, as with a pipe.
  std::optional<bool> is_being_written;

  std::optional<int> exit_status() const;

  /// The site that events name by `offset`, or null.
  const Site* site_at(uint32_t offset) const;

  /// What the site held at the process's peak. Without a timeline that is not known, and the end stands in.
  uint64_t held_at_peak(const Site& site) const;

  /// Null if there was none.
  const Failure* latest_failure() const;
};

/// The id of the run whose record this is. Zero if it names none, or is no record.
uint64_t run_id_of(const std::string& path);

/// Reads a record, even while its process is running. Fails for any other file, and for a newer format.
Result<Run> read(const std::string& path);

}  // namespace vramguard::record
