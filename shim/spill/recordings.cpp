#include "shim/spill/recordings.hpp"

#include <algorithm>
#include <ranges>

namespace vramguard::spill {
namespace {

/// The entries of an index that have `key`, by rising id.
template <class Key>
auto ids_under(const std::set<std::pair<Key, uint64_t>>& index, Key key) {
  return std::ranges::subrange(index.lower_bound({key, 0}), index.upper_bound({key, UINT64_MAX}));
}

}  // namespace

// An array is often larger than its part in use, which is its start.
void Recording::add(Space& whose, std::span<const vmm::Reach> reaches, float repeats) {
  if (space == nullptr) space = &whose;
  if (space != &whose) return;
  for (const vmm::Reach& reach : reaches) {
    if (costs.size() < reach.end()) costs.resize(reach.end());
    for (uint32_t step = 0; step < reach.count; ++step) {
      const float along = static_cast<float>(step) / static_cast<float>(reach.count);
      costs[reach.first + step] += repeats * reach.cost * (1 - 0.9F * along) * (1 - 0.9F * along);
    }
  }
}

std::vector<vmm::Reach> Recording::reaches() const {
  std::vector<vmm::Reach> all;
  for (uint32_t extent = 0; extent < costs.size(); ++extent) {
    if (costs[extent] > 0) all.push_back({extent, 1, costs[extent]});
  }
  return all;
}

void Recordings::began(CUstream stream, bool is_into_graph) {
  const auto point = CapturePoint::of(driver_, stream);
  if (!point) return;
  if (!is_into_graph) {
    forget(point->graph);  // A capture that failed leaves no graph to destroy, and a recapture starts afresh.
    keep(point->id, {stream, {std::make_shared<Recording>(point->graph, point->id), false}});
  } else if (const auto resumed = captures_.find(point->id); resumed != captures_.end()) {
    keep(point->id, {stream, resumed->second.part});
  } else if (const auto earlier = ids_under(by_stream_, stream); !earlier.empty()) {
    keep(point->id, {stream, {captures_.at(std::prev(earlier.end())->second).part.whole, true}});
  }
}

void Recordings::keep(uint64_t id, const Origin& origin) {
  drop(id);
  captures_.emplace(id, origin);
  by_stream_.emplace(origin.stream, id);
  by_graph_.emplace(origin.part.whole->graph, id);
}

void Recordings::drop(uint64_t id) {
  const auto entry = captures_.extract(id);
  if (entry.empty()) return;
  by_stream_.erase({entry.mapped().stream, id});
  by_graph_.erase({entry.mapped().part.whole->graph, id});
}

const Recordings::Part* Recordings::part_of(const CapturePoint& point) const {
  const auto known = captures_.find(point.id);
  return known != captures_.end() ? &known->second.part : nullptr;
}

bool Recordings::is_open(uint64_t capture_id, CUgraph& graph) const {
  const auto known = captures_.find(capture_id);
  if (known == captures_.end() || known->second.stream == nullptr) return false;
  const auto point = CapturePoint::of(driver_, known->second.stream);
  if (!point || point->id != capture_id) return false;
  graph = point->graph;
  return true;
}

void Recordings::stream_ends(CUstream stream) {
  const auto ending = ids_under(by_stream_, stream);
  for (const auto& entry : ending) captures_.at(entry.second).stream = nullptr;
  by_stream_.erase(ending.begin(), ending.end());
}

GraphEnd Recordings::end_of(Recording& recording) const {
  if (recording.end != nullptr) return recording.end;
  const GraphEnd end = std::make_shared<std::atomic<bool>>(false);
  const auto destroy = [](void* box) {
    (*std::unique_ptr<GraphEnd>(static_cast<GraphEnd*>(box)))->store(true);
  };
  auto box = std::make_unique<GraphEnd>(end);
  CUuserObject object = nullptr;
  if (driver_.cuUserObjectCreate(&object, box.get(), destroy, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) !=
      CUDA_SUCCESS)
    return nullptr;
  [[maybe_unused]] const GraphEnd* the_objects = box.release();
  if (driver_.cuGraphRetainUserObject(recording.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE) !=
      CUDA_SUCCESS) {
    driver_.cuUserObjectRelease(object, 1);
    return nullptr;
  }
  return recording.end = end;
}

void Recordings::instantiated(CUgraphExec executable, CUgraph graph) {
  executables_.erase(executable);
  if (const auto ids = ids_under(by_graph_, graph); !ids.empty())
    executables_[executable] = captures_.at(ids.begin()->second).part.whole;
}

std::shared_ptr<Recording> Recordings::of(CUgraphExec executable) const {
  const auto known = executables_.find(executable);
  return known != executables_.end() ? known->second : nullptr;
}

void Recordings::forget(CUgraph graph) {
  for (auto ids = ids_under(by_graph_, graph); !ids.empty(); ids = ids_under(by_graph_, graph))
    drop(ids.begin()->second);
}

}  // namespace vramguard::spill
