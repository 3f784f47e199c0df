#pragma once

#include "shim/accounts/request.hpp"
#include "shim/spill/conveyor.hpp"

namespace vramguard::spill {

/// Closed work: it touches nothing movable but the extents in `needs`.
struct ClosedWork {
  uint64_t kind = 0;
  CUstream stream = nullptr;  ///< Null for a call that queues nothing.
  std::span<const vmm::Operand> operands;
  std::span<const Need> needs;
};

/// The state in which a device's extents move while closed work runs, and those on the host are not mapped.
///
/// It begins behind a closed gate. So whoever has a pass and has called `end` finds every extent mapped, and
/// no move under way, for as long as it has that pass. Safe from any thread.
class Overlap {
 public:
  Overlap(const Services& services, Stalls& stalls, Space& space, std::function<void()> on_moves)
      : services_(services),
        stalls_(stalls),
        space_(space),
        conveyor_(services, space, users_, std::move(on_moves)) {}

  bool is_on() const { return is_on_.load(); }

  /// Count the kernels that are about to be placed by stalls. Enough closed ones in a row begin the overlap.
  /// The caller has no pass.
  void note_closed_kernel();
  void note_open_work() { closed_in_a_row_.store(0, std::memory_order_relaxed); }

  /// Maps every extent again. It waits for copies, but for the program's work only to lift a write
  /// protection.
  /// False if the driver refuses a mapping. No open work may then be queued, and the next call tries again.
  bool end();

  /// Ends the threads for good, and maps nothing. For the process's exit.
  void halt();

  /// Waits for the work's needs, and calls `forward` to queue it. Nothing, without that call, if they cannot
  /// be met. The caller has a pass, and the lock under which it made `work`.
  std::optional<CUresult> run(Space::Lock& lock, const ClosedWork& work, Forward forward);

  /// Gives the driver this many frames. Returns how many it has given.
  size_t release_frames(size_t count);

  void before_stream_ends(CUstream stream);

  Clock::time_point last_departure() const;

 private:
  void begin();
  bool are_met(std::span<const Need> needs) const;
  bool could_meet(std::span<const Need> needs) const;
  bool wait_for(Space::Lock& lock, UrgentDemand& demand);
  void wait_for_readers(Space::Lock& lock, uint32_t extent, Clock::time_point deadline);
  bool map_everything();

  const Services& services_;
  Stalls& stalls_;
  Space& space_;
  Users users_{services_, space_};
  Conveyor conveyor_;
  std::atomic<bool> is_on_{false};
  std::atomic<uint64_t> closed_in_a_row_{0};
  std::atomic<uint64_t> run_needed_{kShortestRun};
  bool has_demand_ = false;  // The space's lock guards it.

  std::mutex changing_;  // Held to begin, end or halt. It guards the rest.
  bool is_halted_ = false;
  CUcontext context_ = nullptr;
  Clock::time_point began_at_;

  static constexpr uint64_t kShortestRun = 8;
};

}  // namespace vramguard::spill
