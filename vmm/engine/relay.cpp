#include "vmm/engine/relay.hpp"

#include <algorithm>
#include <ranges>

namespace vramguard::vmm {

Status Relay::send_out(Lock& lock, Move departure, const Streams& streams) {
  if (departure.is_read_only) departure.copy_only({});
  return start(lock, Direction::out, std::move(departure), streams);
}

Status Relay::bring_in(Lock& lock, Move arrival, const Streams& streams) {
  arrival.frame = spares_.back().frame;
  spares_.pop_back();
  return start(lock, Direction::in, std::move(arrival), streams);
}

Status Relay::unmap_and_queue(Direction direction, Copy& copy, const Streams& streams) {
  Move& move = copy.move;
  Move through_back_door = move;
  if (!move.is_dead) VRAMGUARD_TRY(frames_.find_back_door(move, through_back_door.range.address));
  if (direction == Direction::out || move.is_mapped_on_host) VRAMGUARD_TRY(frames_.unmap(move));
  if (move.is_dead) return {};
  auto done = std::make_unique<Event>(driver_);
  Status status = queue_copies(driver_, streams, direction, {&through_back_door, 1}, 0, *done);
  if (!status.failed()) copy.done = std::move(done);
  if (status.failed() && direction == Direction::out) frames_.map_again(move);
  return status;
}

Status Relay::start(Lock& lock, Direction direction, Move move, const Streams& streams) {
  Copy copy{std::move(move), nullptr};
  Status status = residency_.unlocked(lock, [&] { return unmap_and_queue(direction, copy, streams); });
  if (copy.done == nullptr) {
    return direction == Direction::out ? end_departure(copy.move, std::move(status))
                                       : end_arrival(lock, copy.move, std::move(status));
  }
  bytes_copied += copy.move.bytes_to_copy();
  copies_.at(static_cast<size_t>(direction)).push_back(std::move(copy));
  return status;
}

Status Relay::end_departure(Move& move, Status status) {
  if (!status.failed()) spares_.push_back({.range = move.range, .frame = move.frame});
  if (status.failed() && !move.is_read_only) arena_.give_back(move.slot);
  residency_.end_departure(move, !status.failed());
  ++moves_ended;
  residency_.notify();
  return status;
}

Status Relay::end_arrival(Lock& lock, Move& move, Status status) {
  if (!status.failed()) status = residency_.unlocked(lock, [&] { return frames_.map_again(move); });
  if (status.failed()) spares_.push_back({.range = move.range, .frame = move.frame});
  if (!status.failed() && !move.is_read_only) arena_.give_back(move.slot);
  residency_.end_arrival(move, !status.failed());
  ++moves_ended;
  residency_.notify();
  return status;
}

Status Relay::finish(Lock& lock, const Streams& streams, bool waits) {
  Status first_failure;
  for (const Direction direction : {Direction::in, Direction::out}) {
    std::deque<Copy>& copies = copies_.at(static_cast<size_t>(direction));
    while (!copies.empty()) {
      Copy& copy = copies.front();
      auto ended = residency_.unlocked(lock, [&]() -> std::optional<Status> {
        if (!waits && !copy.done->has_passed()) return std::nullopt;
        Status status = wait_for_copies(driver_, streams.of(direction), *std::exchange(copy.done, nullptr));
        if (status.failed() && direction == Direction::out) frames_.map_again(copy.move);
        return status;
      });
      if (!ended) break;
      Move move = std::move(copy.move);
      copies.pop_front();
      Status status = direction == Direction::out ? end_departure(move, std::move(*ended))
                                                  : end_arrival(lock, move, std::move(*ended));
      if (!first_failure.failed()) first_failure = std::move(status);
    }
  }
  return first_failure;
}

bool Relay::is_copying(ExtentId id) const {
  return std::ranges::any_of(copies_ | std::views::join,
                             [&](const Copy& copy) { return copy.move.id == id; });
}

Status Relay::map_on_host(Lock& lock, ExtentId id) {
  Move move = residency_.begin_work(id);
  Status status = residency_.unlocked(lock, [&] { return frames_.map_on_host(move); });
  residency_.end_work(move, Tier::host);
  ++moves_ended;
  return status;
}

Status Relay::make_writable(Lock& lock, ExtentId id) {
  Move move = residency_.begin_work(id);
  Status status = residency_.unlocked(lock, [&] { return frames_.give_access(move.range); });
  move.is_read_only = status.failed();
  if (!status.failed()) arena_.give_back(move.slot);
  residency_.end_work(move, Tier::device);
  ++moves_ended;
  return status;
}

Status Relay::add_spare_frame(Lock& lock, size_t bytes) {
  Move spare{.range = {0, bytes}};
  VRAMGUARD_TRY(residency_.unlocked(lock, [&] { return frames_.take(spare); }));
  spares_.push_back(spare);
  return {};
}

void Relay::release_spare_frame(Lock& lock) {
  Move spare = spares_.back();
  spares_.pop_back();
  residency_.unlocked(lock, [&] {
    frames_.give_back(spare);
    return true;
  });
}

}  // namespace vramguard::vmm
