#pragma once

#include <deque>

#include "vmm/engine/copies.hpp"
#include "vmm/engine/frames.hpp"
#include "vmm/engine/host_arena.hpp"

namespace vramguard::vmm {

/// Carries out moves while the device works on other extents, and passes frames from those that leave to
/// those that come. Like the mover, it decides nothing.
///
/// An extent is unmapped before its copy begins, and mapped only after it has ended. So work that touches one
/// that it was not expected to faults, and never sees stale bytes. The copies use the frames' back doors. An
/// extent that has left stays unmapped until it is asked for.
///
/// It owns the frames that are between two extents. One thread at a time uses it, in the streams' context.
/// Each method needs the engine's lock, and lets it go for driver calls. Its client makes sure that no work
/// is using an extent that it is given. No failure loses data, but one may leave an extent unmapped.
class Relay {
 public:
  Relay(const Driver& driver, Residency& residency, Frames& frames, HostArena& arena)
      : driver_(driver), residency_(residency), frames_(frames), arena_(arena) {}

  /// A read-only extent is not copied: it has a slot with its data, which is the one that it must leave with.
  Status send_out(Lock& lock, Move departure, const Streams& streams);

  /// There must be a spare frame. An arrival that is marked read-only keeps its slot.
  Status bring_in(Lock& lock, Move arrival, const Streams& streams);

  /// Ends the moves whose copies have ended, or with `waits` all of them.
  Status finish(Lock& lock, const Streams& streams, bool waits);

  // These take a settled extent.
  Status map_on_host(Lock& lock, ExtentId id);
  Status make_writable(Lock& lock, ExtentId id);

  Status add_spare_frame(Lock& lock, size_t bytes);
  void release_spare_frame(Lock& lock);
  size_t spare_frames() const { return spares_.size(); }

  size_t copying(Direction direction) const { return copies_.at(static_cast<size_t>(direction)).size(); }
  bool is_copying() const { return copying(Direction::in) + copying(Direction::out) > 0; }
  bool is_copying(ExtentId id) const;

  // The engine's lock guards them.
  uint64_t moves_ended = 0;
  uint64_t bytes_copied = 0;

 private:
  struct Copy {
    Move move;
    std::unique_ptr<Event> done;
  };

  Status start(Lock& lock, Direction direction, Move move, const Streams& streams);
  Status unmap_and_queue(Direction direction, Copy& copy, const Streams& streams);
  Status end_departure(Move& move, Status status);
  Status end_arrival(Lock& lock, Move& move, Status status);

  const Driver& driver_;
  Residency& residency_;
  Frames& frames_;
  HostArena& arena_;
  std::array<std::deque<Copy>, 2> copies_;  // By direction, in the order of its stream.
  std::vector<Move> spares_;                // Each has only a frame and its size.
};

}  // namespace vramguard::vmm
