#include "planner/graph_footprint.hpp"

#include <algorithm>
#include <utility>

#include "cuda/location.hpp"
#include "planner/free_memory.hpp"

namespace vramguard {
namespace {

struct GraphWalk {
  void visit(CUgraph graph) {  // NOLINT(misc-no-recursion): graphs nest as a tree
    for (CUgraphNode node : driver.nodes_of(graph).value_or(std::vector<CUgraphNode>())) {
      CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
      CUgraph child = nullptr;
      driver.cuGraphNodeGetType(node, &type);
      if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) allocate(node);
      if (type == CU_GRAPH_NODE_TYPE_MEM_FREE) free(node);
      if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
          driver.cuGraphChildGraphNodeGetGraph(node, &child) == CUDA_SUCCESS) {
        visit(child);
      }
    }
  }

  void allocate(CUgraphNode node) {
    CUDA_MEM_ALLOC_NODE_PARAMS buffer{};
    if (driver.cuGraphMemAllocNodeGetParams(node, &buffer) != CUDA_SUCCESS) return;
    const auto device = device_charged_for(driver, buffer.poolProps.location);
    if (!device) return;
    const auto known = std::ranges::find(footprints, *device, &Footprint::device);
    Footprint& footprint =
        known != footprints.end() ? *known : footprints.emplace_back(Footprint{.device = *device});
    footprint.survivors[buffer.dptr] = buffer.bytesize;
    footprint.steps.emplace_back(buffer.dptr, buffer.bytesize);
  }

  void free(CUgraphNode node) {
    CUdeviceptr address = 0;
    if (driver.cuGraphMemFreeNodeGetParams(node, &address) != CUDA_SUCCESS) return;
    for (Footprint& footprint : footprints) {
      if (footprint.survivors.erase(address) == 0) continue;
      footprint.steps.emplace_back(address, 0);
      return;
    }
    frees_for_others.push_back(address);
  }

  const Driver& driver;
  std::vector<Footprint> footprints = {};
  std::vector<CUdeviceptr> frees_for_others = {};
};

// The driver gives buffers their addresses at capture. One that reaches past the memory planned so far adds
// its whole size to that, and not just the part that is missing.
uint64_t reserve_for(const std::vector<std::pair<CUdeviceptr, size_t>>& buffers) {
  std::map<CUdeviceptr, CUdeviceptr> ranges;  // From start to end.
  uint64_t total = 0;
  for (const auto& [address, bytes] : buffers) {
    if (bytes == 0) continue;
    auto range = ranges.upper_bound(address);
    const bool is_apart = range == ranges.begin() || std::prev(range)->second < address;
    range = is_apart ? ranges.emplace(address, address).first : std::prev(range);
    if (address + bytes <= range->second) continue;
    range->second += in_reserve_steps(bytes);
    total += in_reserve_steps(bytes);
  }
  return total;
}

}  // namespace

uint64_t Footprint::peak_of(FunctionRef<bool(CUdeviceptr)> counts) const {
  std::map<CUdeviceptr, size_t> sizes;
  uint64_t live = 0;
  uint64_t peak = 0;
  for (const auto& [address, size] : steps) {
    if (!counts(address)) continue;
    live = live + size - std::exchange(sizes[address], size);
    peak = std::max(peak, live);
  }
  return peak;
}

std::vector<Footprint> measure_footprints(const Driver& driver, CUgraph graph) {
  GraphWalk walk{driver};
  walk.visit(graph);
  for (Footprint& footprint : walk.footprints) footprint.bytes = reserve_for(footprint.steps);
  if (!walk.frees_for_others.empty()) {
    if (walk.footprints.empty()) walk.footprints.emplace_back();
    walk.footprints.front().frees = std::move(walk.frees_for_others);
  }
  return std::move(walk.footprints);
}

}  // namespace vramguard
