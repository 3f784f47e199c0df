// Memory that grows from step to step, as `fit`, `report` and `top` show it.
#pragma once

#include <span>

#include "cli/render/json.hpp"
#include "cli/render/symbols.hpp"
#include "record/record_reader.hpp"

namespace vramguard::cli {

struct GrowingSite {
  /// `1 MiB a step (10 MiB/s) at train.py:30 in main`.
  std::string describe() const;

  record::GrowthBlock figures;
  std::string holder;
  std::string line;
  std::string library_line;
  std::optional<double> seconds_until_full = {};
};

/// Keeps those that are still growing at that moment, the fastest first, and gives each the time left.
std::vector<GrowingSite> still_growing(std::vector<GrowingSite> sites, uint64_t clock, uint64_t unix_ms);

/// As of the record's end, or of now if its process is running.
std::vector<GrowingSite> growing_sites(const record::Run& run, Symbols& symbols);

/// A sentence that begins with `subject` and says when the device would be full, and a row for each of the
/// first `most_rows` sites. Empty if there is none.
std::string growth_as_text(std::string_view subject, std::span<const GrowingSite> sites, size_t most_rows);

Json growth_as_json(std::span<const GrowingSite> sites);

}  // namespace vramguard::cli
