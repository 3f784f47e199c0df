#include "shim/accounts/graphs.hpp"

#include "common/sizes.hpp"

namespace vramguard {
namespace {

/// Its key in the side table. An executable's own handle would not tell its devices apart.
uintptr_t handle_of(const Graphs::Graph& graph) { return reinterpret_cast<uintptr_t>(&graph); }

}  // namespace

void Graphs::add(CUgraphExec executable, Parts parts) {
  for (Graph& graph : parts) {
    graph.scratch_bytes = graph.bytes;
    for (const auto& survivor : graph.survivors)
      graph.scratch_bytes = less_or_zero(graph.scratch_bytes, survivor.second);
  }
  const auto kept = std::make_shared<const Parts>(std::move(parts));
  ever_had_any_.store(true);
  const std::scoped_lock lock(mutex_);
  if (const auto earlier = std::exchange(executables_[executable], kept)) remove(*earlier);
  for (const Graph& graph : *kept) {
    table_.insert_handle({.address = handle_of(graph),
                          .bytes = graph.bytes,
                          .context = graph.context,
                          .site = graph.site,
                          .device = graph.device,
                          .kind = Kind::graph});
    rankings_[graph.device].by_scratch.emplace(graph.scratch_bytes, &graph);
    rankings_[graph.device].by_footprint.emplace(graph.bytes, &graph);
    count_largest_scratch(graph.device);
  }
}

void Graphs::remove(const Parts& parts) {
  for (const Graph& graph : parts) {
    table_.remove_handle(handle_of(graph));
    rankings_[graph.device].by_scratch.erase({graph.scratch_bytes, &graph});
    rankings_[graph.device].by_footprint.erase({graph.bytes, &graph});
    count_largest_scratch(graph.device);
  }
}

void Graphs::count_largest_scratch(CUdevice device) {
  Allocation largest{.device = device, .kind = Kind::graph};
  if (const auto& ranked = rankings_[device].by_scratch; !ranked.empty() && ranked.rbegin()->first > 0) {
    const Graph& graph = *ranked.rbegin()->second;
    largest.address = handle_of(graph);
    largest.bytes = graph.scratch_bytes;
    largest.site = graph.site;
  }
  table_.set_graph_scratch(largest);
}

void Graphs::forget(CUgraphExec executable) {
  if (!ever_had_any()) return;
  const std::scoped_lock lock(mutex_);
  if (const auto entry = executables_.extract(executable)) remove(*entry.mapped());
}

void Graphs::context_ended(CUcontext context) {
  if (!ever_had_any()) return;
  const std::scoped_lock lock(mutex_);
  std::erase_if(executables_, [&](const auto& entry) {
    const bool has_ended = entry.second->front().context == context;
    if (has_ended) remove(*entry.second);
    return has_ended;
  });
}

std::shared_ptr<const Graphs::Parts> Graphs::find(CUgraphExec executable) {
  if (!ever_had_any()) return nullptr;
  const std::scoped_lock lock(mutex_);
  const auto found = executables_.find(executable);
  return found != executables_.end() ? found->second : nullptr;
}

uint64_t Graphs::largest_footprint(std::optional<CUdevice> device) {
  const std::scoped_lock lock(mutex_);
  uint64_t bytes = 0;
  for (const auto& [whose, ranking] : rankings_) {
    if (whose == device.value_or(whose) && !ranking.by_footprint.empty())
      bytes = std::max(bytes, ranking.by_footprint.rbegin()->first);
  }
  return bytes;
}

uint64_t Graphs::held_by_others(const Graph& graph) const {
  uint64_t held = table_.tally(graph.device).in_survivors;
  for (const auto& [address, bytes] : graph.survivors) {
    if (held > 0 && table_.find(address)) held = less_or_zero(held, bytes);
  }
  return held;
}

void Graphs::launched(const Graph& graph) {
  for (const CUdeviceptr address : graph.frees) table_.remove(address);
  for (const auto& [address, bytes] : graph.survivors) {
    table_.remove(address);  // From the previous launch.
    table_.insert({.address = address,
                   .bytes = bytes,
                   .site = graph.site,
                   .device = graph.device,
                   .kind = Kind::graph,
                   .is_view = true});
  }
}

}  // namespace vramguard
