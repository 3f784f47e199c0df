#pragma once

#include "common/host_budget.hpp"
#include "cuda/scopes.hpp"
#include "shim/accounts/limit.hpp"
#include "shim/process/fences.hpp"

namespace vramguard::spill {

/// The parts of the process that spill works with. It owns none of them.
struct Services {
  const Driver& driver;
  const Config& config;
  Accounts& accounts;
  Limit& limit;
  HostBudget& host;
  Captures& captures;
  Locator& locator;
  Fences& fences;

  bool is_captured(CUstream stream) const { return captures.any() && driver.is_capturing(stream); }
};

}  // namespace vramguard::spill
