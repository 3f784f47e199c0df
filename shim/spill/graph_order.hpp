// What is sure to have run before what, in a graph that is being captured.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <unordered_set>
#include <vector>

#include "cuda/driver.hpp"

namespace vramguard::spill {

using Nodes = std::vector<CUgraphNode>;

/// Is set once a graph and all of its executables are destroyed, and their launches have ended.
using GraphEnd = std::shared_ptr<std::atomic<bool>>;

/// A stream's place in a capture.
struct CapturePoint {
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  Nodes dependencies;

  /// Nothing unless the stream is being captured.
  static std::optional<CapturePoint> of(const Driver& driver, CUstream stream);
};

/// The nodes that nothing follows, on whichever stream. What follows all of them follows the whole graph so
/// far.
std::optional<Nodes> leaves_of(const Driver& driver, CUgraph graph);

/// Every node that runs before the stream's next one.
std::unordered_set<CUgraphNode> ancestors_of(const Driver& driver, const CapturePoint& point);

}  // namespace vramguard::spill
