#pragma once

#include "common/host_budget.hpp"
#include "cuda/scopes.hpp"
#include "shim/accounts/limit.hpp"
#include "shim/process/fault_injector.hpp"
#include "shim/process/fences.hpp"
#include "shim/process/stats.hpp"

namespace vramguard {

/// What every part above the accounts works with. It owns none of it: `Core` does. A part derives from this
/// privately, and then uses each by its plain name.
struct Services {
  const Driver& driver;
  const Config& config;
  Stats& stats;
  FaultInjector& faults;
  Captures& captures;
  Locator& locator;
  Fences& fences;
  HostBudget& host_budget;
  Accounts& accounts;
  Limit& limit;

  bool is_captured(CUstream stream) const { return captures.any() && driver.is_capturing(stream); }
};

}  // namespace vramguard
