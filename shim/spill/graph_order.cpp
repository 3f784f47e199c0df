#include "shim/spill/graph_order.hpp"

#include <unordered_map>

namespace vramguard::spill {
namespace {

struct Edges {
  Nodes from;
  Nodes to;
  std::vector<CUgraphEdgeData> data;
};

std::optional<Edges> edges_of(const Driver& driver, CUgraph graph) {
  size_t count = 0;
  if (driver.cuGraphGetEdges(graph, nullptr, nullptr, nullptr, &count) != CUDA_SUCCESS) return std::nullopt;
  Edges edges{Nodes(count), Nodes(count), std::vector<CUgraphEdgeData>(count)};
  if (count > 0 && driver.cuGraphGetEdges(graph, edges.from.data(), edges.to.data(), edges.data.data(),
                                          &count) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  // A programmatic edge lets its second kernel begin while the first still runs.
  Edges full;
  for (size_t i = 0; i < count; ++i) {
    if (edges.data[i].type != CU_GRAPH_DEPENDENCY_TYPE_DEFAULT || edges.data[i].from_port != 0) continue;
    full.from.push_back(edges.from[i]);
    full.to.push_back(edges.to[i]);
  }
  return full;
}

}  // namespace

std::optional<CapturePoint> CapturePoint::of(const Driver& driver, CUstream stream) {
  CapturePoint point;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* dependencies = nullptr;
  const CUgraphEdgeData* data = nullptr;
  size_t count = 0;
  if (driver.cuStreamGetCaptureInfo(stream, &status, &point.id, &point.graph, &dependencies, &data, &count) !=
          CUDA_SUCCESS ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    return std::nullopt;
  }
  point.dependencies.assign(dependencies, dependencies + count);
  return point;
}

std::optional<Nodes> leaves_of(const Driver& driver, CUgraph graph) {
  auto nodes = driver.nodes_of(graph);
  const auto edges = nodes ? edges_of(driver, graph) : std::nullopt;
  if (!nodes || !edges) return std::nullopt;
  const std::unordered_set<CUgraphNode> followed(edges->from.begin(), edges->from.end());
  std::erase_if(*nodes, [&](CUgraphNode node) { return followed.contains(node); });
  return nodes;
}

std::unordered_set<CUgraphNode> ancestors_of(const Driver& driver, const CapturePoint& point) {
  std::unordered_multimap<CUgraphNode, CUgraphNode> parents;
  if (const auto edges = edges_of(driver, point.graph)) {
    for (size_t i = 0; i < edges->to.size(); ++i) parents.emplace(edges->to[i], edges->from[i]);
  }
  std::unordered_set<CUgraphNode> found;
  for (Nodes pending = point.dependencies; !pending.empty();) {
    CUgraphNode node = pending.back();
    pending.pop_back();
    if (!found.insert(node).second) continue;
    for (auto [parent, end] = parents.equal_range(node); parent != end; ++parent)
      pending.push_back(parent->second);
  }
  return found;
}

}  // namespace vramguard::spill
