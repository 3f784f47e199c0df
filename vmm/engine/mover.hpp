#pragma once

#include <deque>
#include <thread>

#include "vmm/engine/copies.hpp"
#include "vmm/engine/frames.hpp"
#include "vmm/engine/host_arena.hpp"

namespace vramguard::vmm {

/// Moves that are mapped and copied together.
using Batch = std::vector<Move>;

/// What the moves of one call have come to. The engine's lock guards it.
struct Ticket {
  Streams streams;
  bool is_prefetch = false;
  Status status;              ///< The first failure of its jobs.
  size_t jobs = 0;            ///< That have not ended yet.
  bool has_returned = false;  ///< Nobody will read `status`, so a failure is kept as a late one.
};
using TicketRef = std::shared_ptr<Ticket>;

/// Carries out the moves that a client has begun in the residency, and decides nothing. The caller's thread
/// maps and queues a batch, which makes it a job. The completion thread waits for each job in turn, and only
/// then releases the old copy, or else puts everything back. So mapping the next batch, copying this one and
/// unmapping the last all go on at once, and no failure loses data.
///
/// It owns that thread, which starts with the first copy and waits for nothing but the device. A client can
/// end the jobs itself instead. A batch with nothing to copy ends on the caller's thread. Each method takes
/// the engine's lock, and lets it go meanwhile.
class Mover {
 public:
  struct Options {
    bool maps_evicted = false;  ///< Work can use an extent in place while it is on the host.
    int fill = 0;               ///< For each int of a live extent that comes from nowhere.
    PageStore* store = nullptr;

    /// Jobs end in `wait`, and there is no thread. That is for a client that makes one call at a time, and
    /// would only be waiting meanwhile: the driver maps more slowly for two threads than for one.
    bool caller_completes = false;
  };

  Mover(const Driver& driver, Residency& residency, Frames& frames, HostArena& arena, const Options& options)
      : driver_(driver), residency_(residency), frames_(frames), arena_(arena), options_(options) {}

  /// Waits for the jobs that are queued.
  ~Mover();

  // These return a failure to queue the batch. One that comes later goes to the ticket.
  Status bring_in(Lock& lock, Batch arrivals, const TicketRef& ticket);
  Status send_out(Lock& lock, Batch departures, const TicketRef& ticket);

  /// Maps a slot at a settled extent that has no data yet. The mover gives the slot back if it fails.
  Status create_on_host(Lock& lock, ExtentId id, HostSlot slot);

  /// Drops the data of a settled extent, wherever it is.
  Status discard(Lock& lock, ExtentId id, const Streams& streams);

  /// Waits until a condition on the residency, or on a ticket, holds.
  void wait(Lock& lock, FunctionRef<bool()> holds);

  /// Waits for the jobs so far, and returns the first late failure since it was last called.
  Status wait_for_jobs(Lock& lock);

  // The engine's lock guards them.
  GpuVmmCounters counters;
  uint64_t bytes_copied = 0;

 private:
  struct Job {
    Direction direction;
    Batch batch;
    TicketRef ticket;
    uint64_t id = 0;
    std::unique_ptr<Event> copied = nullptr;  // Null if there is nothing to copy.
  };

  // mover.cpp: on the caller's thread.
  Status map_and_queue(Job& job);
  Status queue(Job& job) const;
  void submit(Lock& lock, Job job);

  // completion.cpp
  bool start_thread();
  void run_thread();
  void complete_first(Lock& lock);
  void complete(Lock& lock, Job& job);
  void finish_arrivals(const Job& job);
  void undo_arrivals(Lock& lock, Job& job, bool are_mapped);
  Status finish_departures(Lock& lock, Job& job, Status status);
  Status leave_device(Move& move);

  const Driver& driver_;
  Residency& residency_;
  Frames& frames_;
  HostArena& arena_;
  const Options options_;

  std::deque<Job> queued_;
  uint64_t submitted_ = 0;
  uint64_t completed_ = 0;
  Status late_failure_;
  bool is_ending_ = false;
  std::thread completion_thread_;
};

}  // namespace vramguard::vmm
