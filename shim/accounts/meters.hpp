#pragma once

#include <map>
#include <mutex>
#include <unordered_set>

#include "planner/graph_footprint.hpp"
#include "planner/mpm/rate_file.hpp"
#include "shim/accounts/side_table.hpp"

namespace vramguard {

/// Measures what MPM solvers take, each apart from the rest of the process, and keeps it in the rate file.
///
/// Only a step that completed on the device's own memory counts: one that failed or borrowed wanted more than
/// it got. A graph counts as soon as it is instantiated, since its footprint is known whether or not it fits.
class Meters {
 public:
  Meters(SideTable& table, const Log& log) : table_(table), log_(log) {}

  /// Starts a meter that saves to `file`. Returns zero if all ids are in use.
  MeterId open(mpm::RateFile file);
  void close(MeterId id);

  void note_captured(MeterId id, CUdeviceptr address);
  void step_completed(MeterId id, std::string_view scene, uint64_t particles, bool was_captured);
  void graph_was_instantiated(const Footprint& footprint);

 private:
  struct Figure {
    uint64_t bytes = 0;
    uint64_t saved = 0;
  };

  struct Meter {
    mpm::RateFile file;
    std::string scene = {};
    uint64_t particles = 0;
    Figure graphs = {};
    Figure eager = {};
    std::unordered_set<CUdeviceptr> captured = {};
    bool was_captured = false;
  };

  using Unsaved = std::vector<std::pair<mpm::RateFile, mpm::Sample>>;

  static void collect_unsaved(Meter& meter, bool is_final, Unsaved& unsaved);
  void save(const Unsaved& unsaved) const;

  SideTable& table_;
  const Log& log_;
  std::mutex mutex_;
  std::map<MeterId, Meter> meters_;
};

}  // namespace vramguard
