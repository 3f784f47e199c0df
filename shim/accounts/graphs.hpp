#pragma once

#include <atomic>
#include <memory>
#include <set>

#include "planner/graph_footprint.hpp"
#include "shim/accounts/side_table.hpp"

namespace vramguard {

/// Owns the footprints of the executable graphs that have memory nodes.
///
/// Each has an entry of its footprint's size in the side table, for each device that it allocates on. A
/// survivor is a buffer that a graph allocates and does not free. Adding, finding and forgetting a graph
/// never visits the others. Safe to use from any thread.
class Graphs {
 public:
  /// An executable graph, as one device sees it.
  struct Graph : Footprint {
    const Site* site = nullptr;
    CUcontext context = nullptr;
    uint64_t scratch_bytes = 0;  ///< The footprint without the survivors. `add` sets it.
  };

  /// One executable on all of its devices. Never empty.
  using Parts = std::vector<Graph>;

  explicit Graphs(SideTable& table) : table_(table) {}

  void add(CUgraphExec executable, Parts parts);
  void forget(CUgraphExec executable);

  /// Forgets the context's graphs. Call it after the side table has dropped the context's entries.
  void context_ended(CUcontext context);

  /// Null for a graph without memory nodes.
  std::shared_ptr<const Parts> find(CUgraphExec executable);

  /// Enters the graph's survivors in the side table, and removes the buffers that it frees.
  void launched(const Graph& graph);

  /// A lower bound on what other graphs' survivors take of the reserve. The rest of it is shared by all
  /// graphs.
  uint64_t held_by_others(const Graph& graph) const;

  /// The largest footprint on `device`, or on any device.
  uint64_t largest_footprint(std::optional<CUdevice> device = std::nullopt);

  /// Whether any graph with memory nodes was ever added. Until then no device has a graph reserve.
  bool ever_had_any() const { return ever_had_any_.load(std::memory_order_relaxed); }

 private:
  /// One device's graphs, with the largest last.
  struct Ranking {
    std::set<std::pair<uint64_t, const Graph*>> by_scratch;
    std::set<std::pair<uint64_t, const Graph*>> by_footprint;
  };

  void remove(const Parts& parts);
  void count_largest_scratch(CUdevice device);

  SideTable& table_;
  std::atomic<bool> ever_had_any_{false};
  std::mutex mutex_;
  std::map<CUgraphExec, std::shared_ptr<const Parts>> executables_;
  std::map<CUdevice, Ranking> rankings_;  // They point into `executables_`.
};

}  // namespace vramguard
