#pragma once

#include <span>

#include "cuda/event.hpp"
#include "vmm/engine/residency.hpp"
#include "vmm/engine/status.hpp"

namespace vramguard::vmm {

enum class Direction : uint8_t { in, out };

/// The streams on which a client's moves run. It owns none of them. Their context must be current.
struct Streams {
  CUcontext context = nullptr;
  CUstream in = nullptr;
  CUstream out = nullptr;

  /// The stream whose work uses the extents: a departure comes after its work, and its later work after an
  /// arrival. Null if the client itself has made sure that no work uses them.
  CUstream users = nullptr;

  CUstream of(Direction direction) const { return direction == Direction::in ? in : out; }
};

/// Waiting for the users' stream would spoil its capture, and ordering it with ours would draw our copies in.
Status check_not_captured(const Driver& driver, const Streams& streams);

/// Waits for the users' work so far, even at a capture's cost.
Status wait_for_users(const Driver& driver, const Streams& streams);

/// Queues the copies between extents and their slots, joining neighbours into one, and records `done` after
/// them. An extent that comes from nowhere gets `fill` in each int. If it fails, it has waited for the copies
/// that it did queue.
Status queue_copies(const Driver& driver, const Streams& streams, Direction direction,
                    std::span<const Move> moves, int fill, Event& done);

/// Once it returns the copies have ended, whether or not they failed.
Status wait_for_copies(const Driver& driver, CUstream stream, const Event& done);

}  // namespace vramguard::vmm
