// The part of a move that runs on its caller's thread, up to the queued copy.
#include "vmm/engine/mover.hpp"

namespace vramguard::vmm {

Status Mover::queue(Job& job) const {
  Batch live = job.batch;
  std::erase_if(live, [](const Move& move) { return move.is_dead; });
  if (live.empty()) return {};
  auto copied = std::make_unique<Event>(driver_);
  VRAMGUARD_TRY(queue_copies(driver_, job.ticket->streams, job.direction, live, options_.fill, *copied));
  job.copied = std::move(copied);
  return {};
}

Status Mover::map_and_queue(Job& job) {
  for (const Move& move : job.batch) {
    if (move.from == Tier::store) VRAMGUARD_TRY(options_.store->get(move.id, move.slot.data()));
  }
  if (std::ranges::any_of(job.batch, &Move::is_mapped_on_host)) {
    VRAMGUARD_TRY(check_not_captured(driver_, job.ticket->streams));
    VRAMGUARD_TRY(wait_for_users(driver_, job.ticket->streams));
  }
  VRAMGUARD_TRY(frames_.map(job.batch));
  Status status = queue(job);
  if (!status.failed()) return status;
  for (Move& move : job.batch) {
    frames_.unmap(move);
    frames_.give_back(move);
  }
  return status;
}

void Mover::submit(Lock& lock, Job job) {
  job.id = ++submitted_;
  ++job.ticket->jobs;
  ++residency_.under_way;
  for (const Move& move : job.batch) {
    residency_.mark_queued(move, job.direction == Direction::in ? Tier::device : Tier::host, job.id);
    if (move.from != Tier::nowhere) bytes_copied += move.bytes_to_copy();
  }
  if (job.copied != nullptr && (options_.caller_completes || start_thread())) {
    queued_.push_back(std::move(job));
    residency_.notify();
  } else {
    complete(lock, job);
  }
}

Status Mover::bring_in(Lock& lock, Batch arrivals, const TicketRef& ticket) {
  Job job{Direction::in, std::move(arrivals), ticket};
  Status status = residency_.unlocked(lock, [&] { return map_and_queue(job); });
  if (status.failed()) {
    undo_arrivals(lock, job, false);
  } else {
    submit(lock, std::move(job));
  }
  return status;
}

Status Mover::send_out(Lock& lock, Batch departures, const TicketRef& ticket) {
  Job job{Direction::out, std::move(departures), ticket};
  Status status = residency_.unlocked(lock, [&] { return queue(job); });
  if (status.failed()) return finish_departures(lock, job, std::move(status));
  submit(lock, std::move(job));
  return status;
}

Status Mover::create_on_host(Lock& lock, ExtentId id, HostSlot slot) {
  Move move = residency_.begin_work(id);
  move.slot = slot;
  Status status = residency_.unlocked(lock, [&] { return frames_.map_on_host(move); });
  if (status.failed()) arena_.give_back(slot);
  residency_.end_work(move, status.failed() ? Tier::nowhere : Tier::host);
  return status;
}

Status Mover::discard(Lock& lock, ExtentId id, const Streams& streams) {
  Move move = residency_.begin_work(id);
  const bool is_mapped = move.from == Tier::device || move.is_mapped_on_host;
  Status status = residency_.unlocked(lock, [&] {
    if (is_mapped && streams.users != nullptr) {
      // A departure that was called off may still be reading it.
      VRAMGUARD_TRY(check(driver_, driver_.cuStreamSynchronize(streams.out), "the transfer stream failed"));
      VRAMGUARD_TRY(check_not_captured(driver_, streams));
      VRAMGUARD_TRY(wait_for_users(driver_, streams));
    }
    if (options_.store != nullptr) VRAMGUARD_TRY(options_.store->erase(id));
    if (is_mapped) VRAMGUARD_TRY(frames_.unmap(move));
    frames_.give_back(move);
    arena_.give_back(move.slot);
    return Status{};
  });
  residency_.end_work(move, status.failed() ? move.from : Tier::nowhere);
  return status;
}

void Mover::wait(Lock& lock, FunctionRef<bool()> holds) {
  while (options_.caller_completes && !queued_.empty() && !holds()) complete_first(lock);
  residency_.wait(lock, holds);
}

Status Mover::wait_for_jobs(Lock& lock) {
  wait(lock, [&, last = submitted_] { return completed_ >= last; });
  return std::exchange(late_failure_, {});
}

}  // namespace vramguard::vmm
