#pragma once

#include "vmm/engine/mover.hpp"
#include "vmm/engine/relay.hpp"

namespace vramguard::vmm {

/// The parts that move one device's extents. A client decides what moves, under `residency`'s lock, and owns
/// the frames, the addresses and the streams.
struct Engine {
  Engine(const Driver& driver, Frames& frames, HostBudget& budget, const HostArena::Shape& shape,
         const Mover::Options& options, std::function<AddressRange(ExtentId)> range_of)
      : residency(std::move(range_of)),
        arena(driver, budget, shape),
        mover(driver, residency, frames, arena, options),
        relay(driver, residency, frames, arena) {}

  Residency residency;
  HostArena arena;
  Mover mover;
  Relay relay;
};

}  // namespace vramguard::vmm
