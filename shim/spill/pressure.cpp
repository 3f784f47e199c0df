// A space from its first shortage until everything is home again.
#include "common/format.hpp"
#include "shim/spill/space.hpp"
#include "vmm/placement/outlook.hpp"

namespace vramguard::spill {
namespace {

using namespace std::chrono_literals;

/// Memory that is free for less than this is only between two uses.
constexpr Clock::duration kCalm = 1s;
constexpr Clock::duration kTendEvery = 100ms;

/// For the code and the local memory of kernels whose first launch is captured.
constexpr size_t kExtentsForCapture = 2;

}  // namespace

void Space::feel_pressure() {
  if (!is_under_pressure_.exchange(true)) room_ = 0;
  short_at_ = Clock::now();
}

std::vector<vmm::Standing> Space::standings() const {
  std::vector<vmm::Standing> all;
  all.reserve(backing.extents.size());
  for (uint32_t extent = 0; extent < backing.extents.size(); ++extent) {
    const Backing::Extent& state = backing.extents[extent];
    // One that is unmapped and that nobody has asked for yet stays so.
    const bool is_unborn = !state.is_mapped() && is_clear(extent);
    all.push_back({state.is_on_device(), state.live_bytes > 0, state.pins > 0 || is_unborn});
  }
  return all;
}

size_t Space::absent_in(const vmm::Reach& reach) const {
  return static_cast<size_t>(std::ranges::count(std::span(backing.extents).subspan(reach.first, reach.count),
                                                false, &Backing::Extent::is_on_device));
}

size_t Space::move(std::span<const vmm::Swap> swaps, Urgency urgency) {
  size_t made = 0;
  if (swaps.empty()) return made;
  // With the host full, and no victim that is idle, a stall would be for nothing.
  if (const uint32_t first = swaps.front().out;
      first != vmm::kNoExtent && backing.extents[first].live_bytes > 0 && backing.prepare_host(1, false)) {
    return made;
  }
  const auto carry_out = [&] {
    settle();
    const size_t before = backing.on_device();
    made = backing.carry_out(swaps, [&](uint32_t extent) { return is_clear(extent); });
    room_ = made == swaps.size() ? less_or_zero(room_, less_or_zero(backing.on_device(), before)) : 0;
  };
  stalls_.run(carry_out, urgency);
  const auto evicts = [](vmm::Swap swap) { return swap.out != vmm::kNoExtent; };
  if (std::ranges::any_of(swaps.first(made), evicts)) feel_pressure();
  return made;
}

void Space::note(uint64_t kind, Reaches reaches) {
  placement_.note(kind, reaches);
  const Log& log = services_.config.log;
  if (!log.wants(LogLevel::debug)) return;
  std::string line = formatted("spill use {:x}", kind);
  for (const vmm::Reach& reach : reaches)
    line += formatted(" {}+{}*{:.2f}", reach.first, reach.count, reach.cost);
  log.write(LogLevel::debug, line);
}

void Space::place(uint64_t kind, Reaches reaches) {
  note(kind, reaches);
  const auto is_missed = [&](const vmm::Reach& reach) {
    return reach.cost >= vmm::Outlook::kNegligible && absent_in(reach) > 0;
  };
  if (std::ranges::none_of(reaches, is_missed) || !stalls_.are_possible()) return;
  settle();
  const std::vector<vmm::Swap> swaps = placement_.plan(standings(), room_);
  const Seconds before = stalls_.lost;
  const size_t made = move(swaps);
  if (const Log& log = services_.config.log; log.wants(LogLevel::debug)) {
    log.write(LogLevel::debug,
              formatted("spill makes {} of {} swaps in {:.2f} ms, with a period of {}", made, swaps.size(),
                        (stalls_.lost - before).count() * 1e3, placement_.period()));
  }
}

bool Space::make_room(uint64_t bytes, Urgency urgency) {
  const size_t before = backing.on_device();
  const size_t count = less_or_zero(round_up(bytes, kExtent), trim()) / kExtent;
  if (count > 0) move(placement_.plan_eviction(standings(), count), urgency);
  room_ = 0;
  made_room_at_ = Clock::now();
  return backing.on_device() < before;
}

void Space::before_capture() {
  const size_t room = measure_room(0);
  if (room < kExtentsForCapture) make_room((kExtentsForCapture - room) * kExtent, Urgency::for_speed);
  room_ = std::min(room_, less_or_zero(room, kExtentsForCapture));
}

bool Space::pin(Block& block) {
  if (block.is_pinned) return true;
  count_pin(block, 1);
  const vmm::Reach reach = extents_of(block.address - base_, block.taken);
  const size_t absent = absent_in(reach);
  const size_t room = std::min(measure_room(0), absent);
  std::vector<vmm::Swap> swaps = placement_.plan_eviction(standings(), absent - room);
  swaps.resize(swaps.size() + room);
  if (swaps.size() == absent) {
    auto swap = swaps.begin();
    for (uint32_t extent = reach.first; extent < reach.end(); ++extent) {
      if (!backing.extents[extent].is_on_device()) (swap++)->in = extent;
    }
    move(swaps, Urgency::last_resort);
  }
  block.is_pinned = absent_in(reach) == 0;
  if (!block.is_pinned) count_pin(block, -1);
  return block.is_pinned;
}

size_t Space::measure_room(uint64_t headroom) {
  DeviceView view{};
  if (services_.driver.cuMemGetInfo(&view.free, &view.total) != CUDA_SUCCESS) return 0;
  return less_or_zero(services_.limit.apply(view, device).free, headroom) / kExtent;
}

// Only where that ends the pressure. A reserve that is still in use would be asked for again at once.
void Space::take_back_reserves() {
  const Held held = services_.accounts.held(device);
  const uint64_t for_live_graphs =
      services_.accounts.graphs.largest_footprint(device) + held.tally.kept_by_survivors;
  const size_t idle_for_graphs = less_or_zero(held.graph_reserve, for_live_graphs) / kExtent;
  const size_t extents = held.idle_in_pools() / kExtent + idle_for_graphs;
  if (room_ >= backing.on_host() || room_ + extents < backing.on_host() || !stalls_.are_possible()) return;
  services_.accounts.pools.with_pools(device, [&](auto pools) {
    for (CUmemoryPool pool : pools) services_.driver.cuMemPoolTrimTo(pool, 0);
  });
  if (idle_for_graphs > 0) services_.driver.cuDeviceGraphMemTrim(device);
  room_ = measure_room(kExtent);
}

void Space::come_home() {
  std::vector<vmm::Swap> swaps;
  for (uint32_t extent = 0; extent < backing.extents.size() && swaps.size() < room_; ++extent) {
    if (backing.extents[extent].is_on_host()) swaps.push_back({.in = extent});
  }
  move(swaps);
  if (backing.on_host() > 0) return;
  backing.release_idle_host_memory();
  placement_ = {};
  is_under_pressure_.store(false);
}

void Space::tend() {
  if (!is_under_pressure()) return;
  const Clock::time_point now = Clock::now();
  if (now - tended_at_ < kTendEvery || now - made_room_at_ < kCalm) return;
  tended_at_ = now;
  trim(kCalm);
  room_ = measure_room(kExtent);  // The driver's pools would ask for the last extent straight back.
  if (now - short_at_ < kCalm) return;
  take_back_reserves();
  come_home();
}

}  // namespace vramguard::spill
