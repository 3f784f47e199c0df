// The steps that every allocation goes down, stopping at the first that works:
//
//   1. what was reserved for it (in a native)     5. the native's spare
//   2. the driver, within the limits              6. a loan of host memory (in a native)
//   3. reclaim, and the driver again              7. a report, and the driver's own out-of-memory code; in a
//   4. spill, if it is on                            native, an address with no memory behind it
#pragma once

#include "shim/ladder/dry_ranges.hpp"
#include "shim/ladder/faults.hpp"
#include "shim/ladder/lender.hpp"
#include "shim/ladder/native_scope.hpp"
#include "shim/ladder/quarantine.hpp"
#include "shim/ladder/reclaimer.hpp"
#include "shim/ladder/stats.hpp"
#include "shim/process/captures.hpp"
#include "shim/process/locator.hpp"
#include "shim/spill/spill.hpp"

namespace vramguard {

inline constexpr CUresult kFull = CUDA_ERROR_OUT_OF_MEMORY;

class Ladder {
 public:
  /// Asks the driver once. It corrects the size if the driver took more than was asked for.
  using Attempt = FunctionRef<CUresult(size_t& taken)>;
  using Forward = FunctionRef<CUresult()>;

  /// A driver call that takes memory for the driver's own needs.
  struct Call {
    const char* symbol;
    Caller caller;
  };

  Ladder(const Driver& driver, const Config& config, const Surroundings& surroundings);

  // ladder.cpp

  /// One of the program's own requests. `attempt` writes the address, or the handle, to `address`.
  CUresult allocate(const Request& request, CUdeviceptr* address, Attempt attempt);

  /// A null stream is a plain free.
  CUresult free(CUdeviceptr address, CUstream stream, Forward forward);

  /// Takes memory for a native that has not asked yet, from the device or on loan. Where neither can give it,
  /// the buffer has no address, and `shortfall` says why unless the driver had another complaint than memory.
  Reservation::Buffer hold(const Request& request, NativeScope& native, std::optional<Shortfall>& shortfall);

  /// Frees on the program's behalf.
  void release(CUdeviceptr address, CUstream stream);

  // spilling.cpp. Spill must be on.

  /// For a captured stream, in place of an allocation node. Zero leaves it to the driver.
  CUdeviceptr allocate_for_graph(const Request& request);

  /// Returns false for an address that did not come from there.
  bool free_for_graph(CUdeviceptr address);

  // driver_needs.cpp

  /// For a call that has just run out of memory.
  CUresult retry(const Call& call, Forward forward);

  /// For one that is sure to, and so is not made.
  void fail_call(const Call& call) { fail_call(call, 0, false); }

  // graph_admission.cpp

  void graph_was_instantiated(Caller caller, CUgraphExec executable, CUgraph graph);

  /// An upload or a launch, either of which gives a graph its memory.
  CUresult map_graph(const Call& call, CUgraphExec executable, CUstream stream, bool launches,
                     Forward forward);

  // failures.cpp

  /// What the device of `context` can still give. Null is the current context.
  uint64_t usable_bytes(CUcontext context);

  /// Makes this the process's latest out-of-memory report.
  Circumstances keep_report(const Shortfall& shortfall);

  /// After an injected failure, notes in the record whether the context has survived it.
  void check_context();
  void note_lost_context(CUresult status) const;

  /// `end` returns whether the context is gone.
  void while_context_may_end(CUcontext context, FunctionRef<bool()> end);

  const Driver& driver;
  Accounts accounts;
  Limit limit;
  Stats stats;
  Faults faults;
  Captures captures;
  Locator locator;
  Reclaimer reclaimer;
  Lender lender;
  DryRanges dry_ranges;
  Quarantine quarantine;
  const std::unique_ptr<spill::Spill> spill;  ///< Null while it is off.

 private:
  /// One request on its way down.
  struct Descent {
    const Request& request;
    CUdeviceptr* address;
    Attempt attempt;
    NativeScope* native;
    CUdevice device = 0;
    const Site* site = nullptr;
    bool injected = false;
    size_t bytes = request.bytes;
    size_t claimed = 0;
    bool has_trimmed = false;  // Undoing a pool's growth may have made room in itself.
    Place place = request.place;
    CUcontext context = nullptr;  // Known once the device has refused.
    std::string why_no_loan = {};
    HostFloor::Claim room = nullptr;
    bool at_floor = false;
    bool is_movable = false;
    bool is_to_flush = false;  // The refusal is only a hint to the caller, and no failure.
    std::string why_no_spill = {};

    Shortfall shortfall() const {
      return {bytes, device, context, site, injected, nullptr, why_no_loan, at_floor, why_no_spill};
    }
  };

  enum class Fit : uint8_t { fits, full, at_floor };

  void locate(Descent& descent);
  void count(Descent& descent);
  CUresult allocate_captured(Descent& descent);
  CUresult allocate_on_host(Descent& descent);
  bool serve_from(Reservation::Buffer* planned, Descent& descent);
  CUresult from_device(Descent& descent);
  CUresult reclaim_and_retry(Descent& descent, Forward ask);
  CUresult from_native(Descent& descent, bool planned);
  CUresult from_loan(Descent& descent);
  CUresult from_dry_range(Descent& descent);
  void record(const Descent& descent);

  // spilling.cpp
  CUresult from_device_or_spill(Descent& descent);
  CUresult from_spill(Descent& descent, spill::Depth depth);
  Result<CUdeviceptr> borrow(Descent& descent);
  bool lets_caller_flush(const Descent& descent);
  CUresult back_with_host(Descent& descent);
  CUresult with_room_made(CUdevice device, uint64_t bytes, Forward forward,
                          spill::Urgency urgency = spill::Urgency::last_resort);

  // ceilings.cpp
  CUresult ask_driver(Descent& descent);
  CUresult ask_above_floor(Descent& descent);
  CUresult ask_within_limit(Descent& descent);
  CUresult ask_outright_within_limit(Descent& descent);
  CUresult ask_pool_within_limit(Descent& descent);
  CUresult undo_pool_growth(Descent& descent);
  HostFloor::Claim claim_room(CUdevice device, uint64_t bytes);
  Held held_on(CUdevice device);
  bool has_crossed_floor(CUdevice device);

  // graph_admission.cpp
  bool injects_failure(const Graphs::Graph& graph, CUstream stream);
  Fit fit_graph(const Graphs::Graph& graph, CUstream stream);
  bool device_has_room_for(const Graphs::Graph& graph, CUstream stream);
  Fit fit_graph_under_ceilings(const Footprint& footprint, CUgraphExec executable, CUstream stream);

  const Site& site_of(Caller caller, CUdevice device, Kind kind);
  bool make_room(CUdevice device, CUstream stream);
  void fail_call(const Call& call, uint64_t graph_bytes, bool at_floor, bool injected = false);

  void fail(Shortfall shortfall);
  void note_injection(CUdevice device, CUstream stream);

  const Config& config_;
  std::atomic<bool> has_named_floor_{false};
  const Log& log_;
  std::atomic<CUcontext> tested_context_{nullptr};  // Where the latest failure was injected.
};

/// The process's ladder. The driver must be known.
Ladder& ladder();
Ladder* ladder_if_made();

/// Whether a hook or a lookup has found the driver that the program loaded.
bool is_driver_known();

}  // namespace vramguard
