#pragma once

#include "shim/ladder/ladder.hpp"

namespace vramguard {

/// Refuses a graph whose allocations cannot fit, before the driver sees it.
///
/// An upload or a launch that the driver fails keeps what it got until the process ends, and can leave the
/// driver in a state in which it later crashes. So every device is checked before the graph reaches any. It
/// owns no state: the footprints are kept in `Accounts::graphs`.
class GraphAdmission {
 public:
  enum class Use : bool { upload, launch };

  GraphAdmission(const Driver& driver, const Settings& settings, Captures& captures, Locator& locator,
                 Accounts& accounts, Limit& limit, Stats& stats, FaultInjector& faults, Reclaimer& reclaimer,
                 Ceilings& ceilings, FailureReporter& failures, Ladder& ladder)
      : driver_(driver),
        settings_(settings),
        captures_(captures),
        locator_(locator),
        accounts_(accounts),
        limit_(limit),
        stats_(stats),
        faults_(faults),
        reclaimer_(reclaimer),
        ceilings_(ceilings),
        failures_(failures),
        ladder_(ladder) {}

  /// Measures a new executable's footprint on each device, and enters it in the accounts.
  void note_instantiated(Caller caller, CUgraphExec executable, CUgraph graph);

  /// Forwards an upload or a launch, either of which gives the graph its memory, once there is room. If none
  /// can be made, it reports the failure and returns the driver's out-of-memory code.
  CUresult admit(const DriverCall& call, CUgraphExec executable, CUstream stream, Use use, Forward forward);

 private:
  bool is_being_captured(CUstream stream) const;
  bool injects_failure(const Graphs::Graph& graph, CUstream stream);
  Fit estimate_fit(const Graphs::Graph& graph, CUstream stream);
  bool device_has_room_for(const Graphs::Graph& graph, CUstream stream);

  const Driver& driver_;
  const Settings& settings_;
  Captures& captures_;
  Locator& locator_;
  Accounts& accounts_;
  Limit& limit_;
  Stats& stats_;
  FaultInjector& faults_;
  Reclaimer& reclaimer_;
  Ceilings& ceilings_;
  FailureReporter& failures_;
  Ladder& ladder_;
};

}  // namespace vramguard
