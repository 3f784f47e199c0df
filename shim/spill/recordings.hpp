#pragma once

#include <map>
#include <set>

#include "shim/spill/hold.hpp"
#include "vmm/placement/history.hpp"

namespace vramguard::spill {

class Space;

/// What the work in one captured graph reaches. Nothing moves within a launch of it, so all that counts is
/// how much each extent is used.
struct Recording {
  CUgraph graph = nullptr;
  uint64_t capture_id = 0;
  Space* space = nullptr;
  std::vector<float> costs;  ///< By extent.
  GraphEnd end;              ///< Null until it has allocations of ours.

  void add(Space& whose, std::span<const vmm::Reach> reaches, float repeats);
  std::vector<vmm::Reach> reaches() const;
};

/// The recordings of graphs that are being captured, or still exist. Spill's lock guards it.
class Recordings {
 public:
  struct Part {
    std::shared_ptr<Recording> whole;
    bool is_body;  ///< Of a conditional node.
  };

  explicit Recordings(const Driver& driver) : driver_(driver) {}

  /// A capture into a graph that exists goes on with it, or is a body of the one that the stream last was in.
  void began(CUstream stream, bool is_into_graph);
  const Part* part_of(const CapturePoint& point) const;

  /// Null if the driver will not tell of it.
  GraphEnd end_of(Recording& recording) const;

  /// Where a recording's graph is being captured right now, and is not paused.
  bool is_open(uint64_t capture_id, CUgraph& graph) const;

  void stream_ends(CUstream stream);

  void instantiated(CUgraphExec executable, CUgraph graph);
  std::shared_ptr<Recording> of(CUgraphExec executable) const;

  void forget(CUgraph graph);
  void forget(CUgraphExec executable) { executables_.erase(executable); }

 private:
  struct Origin {
    CUstream stream;
    Part part;
  };

  void keep(uint64_t id, const Origin& origin);
  void drop(uint64_t id);

  const Driver& driver_;
  std::map<uint64_t, Origin> captures_;  // By id, which rises.
  // The same ids, so that a program with thousands of graphs pays no scan for each.
  std::set<std::pair<CUstream, uint64_t>> by_stream_;
  std::set<std::pair<CUgraph, uint64_t>> by_graph_;
  std::map<CUgraphExec, std::shared_ptr<Recording>> executables_;
};

}  // namespace vramguard::spill
