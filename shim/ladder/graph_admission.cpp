// A graph's way to its memory. An upload or a launch that the driver fails keeps what it got until the
// process ends, and can leave the driver in a state in which it later crashes. So a graph that cannot fit is
// refused before the driver sees it.
#include "cuda/scopes.hpp"
#include "shim/ladder/ladder.hpp"
#include "shim/process/thread_state.hpp"

namespace vramguard {
namespace {

/// The free figure can be too high by a page or so, and too low by all managed memory, which gives way. So
/// where it leaves a doubt, or the device has no context to ask, only taking the memory tells.
bool device_can_give(const Driver& driver, CUdevice device, uint64_t bytes) {
  size_t free = 0;
  size_t total = 0;
  CUdevice current = 0;
  const bool has_figure = driver.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device &&
                          driver.cuMemGetInfo(&free, &total) == CUDA_SUCCESS;
  if (has_figure && free >= bytes + kReserveStep) return true;
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  CUmemGenericAllocationHandle handle = 0;
  const CUresult status = driver.cuMemCreate(&handle, bytes, &properties, 0);
  if (status == CUDA_SUCCESS) driver.cuMemRelease(handle);
  return status != kFull;
}

bool is_being_captured(const Driver& driver, const Captures& captures, CUstream stream) {
  if (!captures.any()) return false;
  const RelaxedCapture relaxed(driver);
  return driver.is_capturing(stream);
}

/// The parts of a graph that are to be checked, and the one that a failure is about.
struct Candidates {
  std::span<const Graphs::Graph> checked;
  const Graphs::Graph* lacking;  ///< Null for a graph without memory nodes.

  bool any_lacks(FunctionRef<bool(const Graphs::Graph&)> lacks) {
    const auto found = std::ranges::find_if(checked, lacks);
    if (found != checked.end()) lacking = &*found;
    return found != checked.end();
  }

  uint64_t lacking_bytes() const { return lacking != nullptr ? lacking->bytes : 0; }
};

}  // namespace

void Ladder::graph_was_instantiated(Caller caller, CUgraphExec executable, CUgraph graph) {
  accounts.graphs.forget(executable);  // An earlier one of that handle may have died with its context.
  if (NativeScope* native = this_thread.native) native->instantiated = executable;
  const RelaxedCapture relaxed(driver);
  Graphs::Parts parts;
  for (Footprint& footprint : measure_footprints(driver, graph)) {
    accounts.meters.graph_was_instantiated(footprint);
    const Site& site = site_of(caller, footprint.device, Kind::graph);
    // One upload serves all devices, so the one that must first claim room on the host comes first.
    const auto place = accounts.floor.applies(footprint.device) ? parts.begin() : parts.end();
    parts.insert(place, {std::move(footprint), &site, locator.owner_of(driver.current_context())});
  }
  if (!parts.empty()) accounts.graphs.add(executable, std::move(parts));
}

CUresult Ladder::map_graph(const Call& call, CUgraphExec executable, CUstream stream, bool launches,
                           Forward forward) {
  const auto known = accounts.graphs.find(executable);
  const auto parts = known != nullptr ? std::span(*known) : std::span<const Graphs::Graph>();
  const bool is_captured = !parts.empty() && is_being_captured(driver, captures, stream);
  Candidates candidates{is_captured ? parts.first(0) : parts, parts.data()};
  const auto device = [&] { return parts.empty() ? locator.device_of(stream) : candidates.lacking->device; };
  Fit fit = Fit::fits;
  // Every device passes the first check before the second uploads the graph to all of them.
  const auto attempt = [&] {
    const auto refuses = [&](Fit verdict) { return (fit = verdict) != Fit::fits; };
    const bool is_refused =
        candidates.any_lacks([&](const auto& part) { return refuses(fit_graph(part, stream)); }) ||
        candidates.any_lacks(
            [&](const auto& part) { return refuses(fit_graph_under_ceilings(part, executable, stream)); });
    return is_refused ? kFull : forward();
  };

  const bool injected = candidates.any_lacks([&](const auto& part) { return injects_failure(part, stream); });
  CUresult status = injected ? kFull : attempt();
  // Room is made on one device at a time, for as long as that moves the shortage on to another.
  for (size_t turn = 0; status == kFull && !injected && turn < std::max<size_t>(parts.size(), 1); ++turn) {
    const Graphs::Graph* const helped = candidates.lacking;
    const auto retry = [&] {
      status = attempt();
      return candidates.lacking == helped ? status : CUDA_SUCCESS;
    };
    const bool has_reclaimed =
        config_.settings.memory_check && make_room(device(), stream) && retry() != kFull;
    if (status == CUDA_SUCCESS) stats.count(Stat::reclaims);
    if (!has_reclaimed && with_room_made(device(), candidates.lacking_bytes(), retry) == kFull) break;
  }
  if (status == kFull) {
    const InContext current(driver, locator.context_on(device(), stream));
    fail_call(call, candidates.lacking_bytes(), fit == Fit::at_floor, injected);
  }
  if (status != CUDA_SUCCESS || !launches) return status;
  for (const Graphs::Graph& part : parts) accounts.graphs.launched(part);
  return status;
}

// It counts at the site that instantiated the graph, so that no launch has to read a stack.
bool Ladder::injects_failure(const Graphs::Graph& graph, CUstream stream) {
  if (graph.bytes == 0) return false;
  graph.site->figures->requests.count();
  if (!faults.fails_graph(graph.site->figures->id)) return false;
  note_injection(graph.device, stream);
  return true;
}

Ladder::Fit Ladder::fit_graph(const Graphs::Graph& graph, CUstream stream) {
  if (graph.bytes == 0) return Fit::fits;
  const RelaxedCapture relaxed(driver);
  const bool has_floor = accounts.floor.applies(graph.device);
  if (config_.settings.memory_check && !has_floor && !device_has_room_for(graph, stream)) return Fit::full;
  return !limit.applies() || limit.graph_might_fit(graph.device, graph.bytes) ? Fit::fits : Fit::full;
}

// What no executable maps is not counted on, since a failed upload may have lost it. If it is merely idle, a
// reclaim hands it back before the second attempt.
bool Ladder::device_has_room_for(const Graphs::Graph& graph, CUstream stream) {
  const uint64_t mapped = measure_graphs(driver, graph.device).used;
  const uint64_t growth =
      less_or_zero(graph.bytes, less_or_zero(mapped, accounts.graphs.held_by_others(graph)));
  if (growth == 0) return true;
  const InContext current(driver, locator.context_on(graph.device, stream));
  return device_can_give(driver, graph.device, in_reserve_steps(growth));
}

// Graphs that run at once cannot share the reserve, so the graph is uploaded, and what the driver then holds
// is measured.
Ladder::Fit Ladder::fit_graph_under_ceilings(const Footprint& footprint, CUgraphExec executable,
                                             CUstream stream) {
  const CUdevice device = footprint.device;
  if (footprint.bytes == 0 || !(accounts.floor.applies(device) || limit.applies())) return Fit::fits;
  const RelaxedCapture relaxed(driver);
  const uint64_t reserve = accounts.held(device).graph_reserve;
  const uint64_t growth = accounts.floor.applies(device) ? less_or_zero(footprint.bytes, reserve) : 0;
  const HostFloor::Claim room = growth > 0 ? claim_room(device, growth) : nullptr;
  if (growth > 0 && room == nullptr) return Fit::at_floor;

  const bool has_room = driver.cuGraphUpload(executable, stream) != kFull;
  const bool crossed = accounts.held(device).graph_reserve > reserve + growth && has_crossed_floor(device);
  if (!crossed && !limit.is_exceeded(device)) return has_room ? Fit::fits : Fit::full;
  reclaimer.trim_graphs(device, stream);
  return crossed ? Fit::at_floor : Fit::full;
}

}  // namespace vramguard
