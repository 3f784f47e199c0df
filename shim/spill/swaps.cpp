#include "shim/spill/swaps.hpp"

namespace vramguard::spill {
namespace {

using vmm::kNoExtent;
using vmm::Tier;

/// Departures that may be queued ahead of their arrivals.
constexpr size_t kDepth = 3;

/// Has the space's lock, which the engine lets go for each driver call.
class Pipeline {
 public:
  Pipeline(Space& space, const vmm::Streams& streams)
      : space_(space), ticket_(std::make_shared<vmm::Ticket>(streams)), lock_(space.lock()) {}

  size_t run(std::span<const vmm::Swap> swaps) {
    space_.blocks.settle();
    size_t begun = 0;
    size_t made = 0;
    for (; made < swaps.size(); ++made) {
      while (begun < std::min(swaps.size(), made + kDepth) && send_out(swaps[begun].out, begun == made))
        ++begun;
      if (begun == made || settled(swaps[made].out).tier == Tier::device || !bring_in(swaps[made].in)) break;
    }
    // A victim whose room nobody will take stays, if it still can.
    for (const vmm::Swap& swap : swaps.subspan(made, begun - made)) {
      if (!residency_[swap.out].is_busy) residency_.keep_on_device(swap.out);
    }
    wait_for_jobs();
    return made;
  }

 private:
  const vmm::Extent& settled(uint32_t extent) {
    mover_.wait(lock_, [&] { return residency_[extent].is_settled(); });
    return residency_[extent];
  }

  void wait_for_jobs() {
    mover_.wait(lock_, [&] { return ticket_->jobs == 0; });
  }

  /// Arrivals give their slots back as they end. With the host full, those are the only ones to be had.
  std::optional<vmm::HostSlot> take_slot(bool is_urgent) {
    mover_.wait(lock_, [&] { return space_.engine.arena.free_slots() > 0 || ticket_->jobs < 2 * kDepth; });
    if (const auto slot = space_.engine.arena.take()) return slot;
    const bool is_full =
        residency_.unlocked(lock_, [&] { return space_.reserve_host(1, HostUse::spill).failed(); });
    if (is_full && is_urgent) wait_for_jobs();
    return space_.engine.arena.take();
  }

  bool send_out(uint32_t extent, bool is_urgent) {
    if (extent == kNoExtent || settled(extent).tier != Tier::device) return true;
    if (residency_[extent].pins > 0) return false;
    if (space_.blocks.is_unused(extent)) return !mover_.discard(lock_, extent, {}).failed();
    const auto slot = take_slot(is_urgent);
    if (!slot) return false;
    vmm::Move departure = residency_.begin_departure(extent, *slot);
    departure.copy_only(space_.blocks.contents.parts_of(extent));
    return !mover_.send_out(lock_, {departure}, ticket_).failed();
  }

  bool bring_in(uint32_t extent) {
    if (extent == kNoExtent || settled(extent).tier == Tier::device) return true;
    vmm::Move arrival = residency_.begin_arrival(extent);
    arrival.copy_only(space_.blocks.contents.parts_of(extent));
    arrival.is_dead = arrival.is_dead || arrival.from == Tier::nowhere;
    return !mover_.bring_in(lock_, {arrival}, ticket_).failed();
  }

  Space& space_;
  vmm::Residency& residency_ = space_.engine.residency;
  vmm::Mover& mover_ = space_.engine.mover;
  const vmm::TicketRef ticket_;
  Space::Lock lock_;
};

bool all_are_mapped(const Space& space, std::span<const vmm::Swap> swaps) {
  const Space::Lock lock = space.lock();
  const auto is_mapped = [&](uint32_t id) {
    const vmm::Extent& extent = space.engine.residency[id];
    return extent.tier == Tier::nowhere || extent.is_mapped();
  };
  return std::ranges::all_of(swaps,
                             [&](vmm::Swap swap) { return is_mapped(swap.in) && is_mapped(swap.out); });
}

}  // namespace

size_t make_swaps(const Services& services, Space& space, std::span<const vmm::Swap> swaps) {
  const auto streams = space.streams.get();
  if (!streams) return 0;
  const InContext current(services.driver, streams->context);
  space.frames.recycle(std::ranges::any_of(swaps, [](vmm::Swap swap) { return swap.in != kNoExtent; }));
  const size_t made = Pipeline(space, *streams).run(swaps);
  space.frames.recycle(false);
  if (!all_are_mapped(space, swaps))
    services.config.log.write(LogLevel::error,
                              "spill cannot map a range again; work that touches it will fault");
  return made;
}

}  // namespace vramguard::spill
