// The part of a move that follows its copy: the old copy goes, or everything is put back.
#include "common/background_thread.hpp"
#include "cuda/scopes.hpp"
#include "vmm/engine/mover.hpp"

namespace vramguard::vmm {

// Without a thread, each job ends on its caller's. That is slower, and as right.
bool Mover::start_thread() {
  if (!completion_thread_.joinable()) completion_thread_ = start_background_thread([this] { run_thread(); });
  return completion_thread_.joinable();
}

Mover::~Mover() {
  Lock lock = residency_.lock();
  is_ending_ = true;
  lock.unlock();
  residency_.notify();
  if (completion_thread_.joinable()) completion_thread_.join();
}

// A context may end between jobs, so each step of a job makes its own current, and leaves it again.
void Mover::run_thread() {
  const RelaxedCapture relaxed(driver_);
  for (Lock lock = residency_.lock();; complete_first(lock)) {
    residency_.wait(lock, [&] { return !queued_.empty() || is_ending_; });
    if (queued_.empty()) return;
  }
}

void Mover::complete_first(Lock& lock) {
  complete(lock, queued_.front());
  queued_.pop_front();
}

void Mover::complete(Lock& lock, Job& job) {
  const auto wait = [&] {
    const InContext current(driver_, job.ticket->streams.context);
    const std::unique_ptr<Event> copied = std::move(job.copied);
    return wait_for_copies(driver_, job.ticket->streams.of(job.direction), *copied);
  };
  Status status = job.copied != nullptr ? residency_.unlocked(lock, wait) : Status{};
  if (job.direction == Direction::out) {
    std::erase_if(job.batch, [&](const Move& move) {
      const bool was_called_off = residency_[move.id].job != job.id;
      if (was_called_off) arena_.give_back(move.slot);
      return was_called_off;
    });
    status = finish_departures(lock, job, std::move(status));
  } else if (status.failed()) {
    undo_arrivals(lock, job, true);
  } else {
    finish_arrivals(job);
  }

  Ticket& ticket = *job.ticket;
  // A later call may have counted on what a prefetch was to bring.
  if ((ticket.has_returned || ticket.is_prefetch) && !late_failure_.failed()) late_failure_ = status;
  if (!ticket.status.failed()) ticket.status = std::move(status);
  --ticket.jobs;
  --residency_.under_way;
  ++completed_;
  residency_.notify();
}

void Mover::finish_arrivals(const Job& job) {
  for (const Move& move : job.batch) {
    arena_.give_back(move.slot);
    residency_.end_arrival(move, true);
    ++(move.from == Tier::nowhere ? counters.fills : counters.restores);
    counters.store_reads += move.from == Tier::store ? 1 : 0;
    counters.prefetches += job.ticket->is_prefetch ? 1 : 0;
  }
}

void Mover::undo_arrivals(Lock& lock, Job& job, bool are_mapped) {
  for (const Move& move : job.batch) residency_.begin_work(move.id);
  residency_.unlocked(lock, [&] {
    const InContext current(driver_, job.ticket->streams.context);
    if (are_mapped) wait_for_users(driver_, job.ticket->streams);
    for (Move& move : job.batch) {
      if (are_mapped) frames_.unmap(move);
      frames_.give_back(move);
      if (move.from == Tier::store) arena_.give_back(move.slot);
      if (move.from == Tier::host && options_.maps_evicted && !move.is_mapped_on_host)
        frames_.map_on_host(move);
    }
    return true;
  });
  for (const Move& move : job.batch) residency_.end_arrival(move, false);
}

// The extent has left if, and only if, the move has no frame afterwards.
Status Mover::leave_device(Move& move) {
  VRAMGUARD_TRY(frames_.unmap(move));
  Status status = options_.maps_evicted ? frames_.map_on_host(move) : Status{};
  if (!status.failed() || frames_.map_again(move).failed()) frames_.give_back(move);
  return status;
}

Status Mover::finish_departures(Lock& lock, Job& job, Status status) {
  for (const Move& move : job.batch) residency_.begin_work(move.id);
  residency_.unlocked(lock, [&] {
    const InContext current(driver_, job.ticket->streams.context);
    for (Move& move : job.batch) {
      if (!status.failed()) status = leave_device(move);
    }
    return true;
  });
  for (const Move& move : job.batch) {
    const bool has_left = move.frame == 0;
    if (!has_left) arena_.give_back(move.slot);
    counters.evictions += has_left ? 1 : 0;
    residency_.end_departure(move, has_left);
  }
  return status;
}

}  // namespace vramguard::vmm
