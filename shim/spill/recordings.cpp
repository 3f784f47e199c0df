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

/// The body of a conditional node is often a loop's.
constexpr float kRepeatsOfBody = 16;

/// Hangs an object on the graph, which the driver destroys after the graph's last use.
GraphEnd watch_for_end(const Driver& driver, CUgraph graph) {
  GraphEnd end = std::make_shared<std::atomic<bool>>(false);
  const auto destroy = [](void* box) {
    (*std::unique_ptr<GraphEnd>(static_cast<GraphEnd*>(box)))->store(true);
  };
  auto box = std::make_unique<GraphEnd>(end);
  CUuserObject object = nullptr;
  if (driver.cuUserObjectCreate(&object, box.get(), destroy, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) !=
      CUDA_SUCCESS)
    return nullptr;
  [[maybe_unused]] const GraphEnd* the_objects = box.release();
  if (driver.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE) == CUDA_SUCCESS) return end;
  driver.cuUserObjectRelease(object, 1);
  return nullptr;
}

}  // namespace

void Recordings::began(CUstream stream, bool is_into_graph) {
  const auto point = CapturePoint::of(driver_, stream);
  if (!point) return;
  const std::scoped_lock lock(mutex_);
  if (!is_into_graph) {
    // A capture that failed leaves no graph to destroy, and a recapture starts afresh.
    drop_all_of(point->graph);
    keep(point->id, {stream, std::make_shared<Recording>(point->graph), false});
  } else if (const auto resumed = captures_.find(point->id); resumed != captures_.end()) {
    keep(point->id, {stream, resumed->second.whole, resumed->second.is_body});
  } else if (const auto earlier = ids_under(by_stream_, stream); !earlier.empty()) {
    keep(point->id, {stream, captures_.at(std::prev(earlier.end())->second).whole, true});
  }
}

void Recordings::keep(uint64_t id, const Capture& capture) {
  drop(id);
  captures_.emplace(id, capture);
  by_stream_.emplace(capture.stream, id);
  by_graph_.emplace(capture.whole->graph, id);
}

void Recordings::drop(uint64_t id) {
  const auto entry = captures_.extract(id);
  if (entry.empty()) return;
  by_stream_.erase({entry.mapped().stream, id});
  by_graph_.erase({entry.mapped().whole->graph, id});
}

void Recordings::drop_all_of(CUgraph graph) {
  for (auto ids = ids_under(by_graph_, graph); !ids.empty(); ids = ids_under(by_graph_, graph))
    drop(ids.begin()->second);
}

// An array is often larger than its part in use, which is its start.
void Recordings::add(CUstream stream, CUdevice device, std::span<const vmm::Reach> reaches) {
  const auto point = reaches.empty() ? std::nullopt : CapturePoint::of(driver_, stream);
  const std::scoped_lock lock(mutex_);
  const auto capture = point ? captures_.find(point->id) : captures_.end();
  if (capture == captures_.end() || capture->second.whole->device.value_or(device) != device) return;
  Recording& recording = *capture->second.whole;
  recording.device = device;
  const float repeats = capture->second.is_body ? kRepeatsOfBody : 1;
  for (const vmm::Reach& reach : reaches) {
    if (recording.costs.size() < reach.end()) recording.costs.resize(reach.end());
    for (uint32_t step = 0; step < reach.count; ++step) {
      const float along = static_cast<float>(step) / static_cast<float>(reach.count);
      recording.costs[reach.first + step] += repeats * reach.cost * (1 - 0.9F * along) * (1 - 0.9F * along);
    }
  }
}

GraphEnd Recordings::end_of(const CapturePoint& point) {
  std::unique_lock lock(mutex_);
  const auto capture = captures_.find(point.id);
  if (capture == captures_.end() || capture->second.is_body) return nullptr;
  const std::shared_ptr<Recording> recording = capture->second.whole;
  if (recording->end != nullptr) return recording->end;
  lock.unlock();
  const GraphEnd end = watch_for_end(driver_, recording->graph);
  lock.lock();
  if (recording->end == nullptr) recording->end = end;
  return recording->end;
}

CUgraph Recordings::graph_being_captured(uint64_t capture_id) {
  CUstream stream = nullptr;
  if (const std::scoped_lock lock(mutex_); captures_.contains(capture_id))
    stream = captures_.at(capture_id).stream;
  const auto point = stream != nullptr ? CapturePoint::of(driver_, stream) : std::nullopt;
  return point && point->id == capture_id ? point->graph : nullptr;
}

void Recordings::instantiated(CUgraphExec executable, CUgraph graph) {
  const std::scoped_lock lock(mutex_);
  executables_.erase(executable);
  if (const auto ids = ids_under(by_graph_, graph); !ids.empty())
    executables_[executable] = captures_.at(ids.begin()->second).whole;
}

std::vector<vmm::Reach> Recordings::reaches_of(CUgraphExec executable, CUdevice device) {
  const std::scoped_lock lock(mutex_);
  const auto known = executables_.find(executable);
  std::vector<vmm::Reach> reaches;
  if (known == executables_.end() || known->second->device != device) return reaches;
  const std::vector<float>& costs = known->second->costs;
  for (uint32_t extent = 0; extent < costs.size(); ++extent) {
    if (costs[extent] > 0) reaches.push_back({extent, 1, costs[extent]});
  }
  return reaches;
}

void Recordings::forget(CUstream stream) {
  const std::scoped_lock lock(mutex_);
  const auto ending = ids_under(by_stream_, stream);
  for (const auto& entry : ending) captures_.at(entry.second).stream = nullptr;
  by_stream_.erase(ending.begin(), ending.end());
}

void Recordings::forget(CUgraph graph) {
  const std::scoped_lock lock(mutex_);
  drop_all_of(graph);
}

void Recordings::forget(CUgraphExec executable) {
  const std::scoped_lock lock(mutex_);
  executables_.erase(executable);
}

}  // namespace vramguard::spill
