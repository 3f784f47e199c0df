#pragma once

#include "shim/graphs/graph_admission.hpp"

namespace vramguard {

/// Owns one of each of the shim's parts, and connects them. A part uses only those that are declared before
/// it.
struct Core {
  Core(const Driver& driver, const Config& config, const Surroundings& surroundings)
      : driver(driver), config(config), accounts(driver, config, surroundings) {
    faults.arm(config.settings.fail_at);
  }

  /// Queues device work. With spill on, that waits until no move is under way.
  template <class Work>
  CUresult submit(Work work) {
    return spill != nullptr ? spill->scheduler.submit(work) : work();
  }

  const Driver& driver;
  const Config& config;
  Stats stats;
  FaultInjector faults;
  Captures captures;
  Locator locator{driver};
  Fences fences{driver, captures, locator};
  HostBudget host_budget{config.settings, &config.log};
  Accounts accounts;
  Limit limit{driver, config.settings.limit, accounts};
  /// Null while spill is off.
  const std::unique_ptr<spill::Spill> spill =
      config.settings.spill ? std::make_unique<spill::Spill>(spill::Services{
                                  driver, config, accounts, limit, host_budget, captures, locator, fences})
                            : nullptr;
  Reclaimer reclaimer{driver, captures, locator, accounts, limit, spill.get()};
  Ceilings ceilings{driver, locator, accounts, limit, reclaimer};
  FailureReporter failures{driver, config, captures, locator, accounts, limit, reclaimer, faults};
  Lender lender{driver, host_budget, captures, locator, fences};
  DryRanges dry_ranges{driver, captures};
  Ladder ladder{driver,      config.log, captures, locator,  accounts, stats,     faults,
                spill.get(), reclaimer,  ceilings, failures, lender,   dry_ranges};
  GraphAdmission graph_admission{driver, config.settings, captures,  locator,  accounts, limit,
                                 stats,  faults,          reclaimer, ceilings, failures, ladder};
};

// The process's own instance, which shim/root/instance.cpp defines. A forked child starts with a new one.

/// Whether a hook or a lookup has found the driver that the program loaded.
bool is_driver_known();

/// Makes the instance at the first call. The driver must be known.
Core& core();

/// Null until this process has called `core`.
Core* core_if_made();

/// Null until this process has allocated. It takes no lock.
inline Accounts::Books* books_if_open() {
  return core_if_made() != nullptr ? core().accounts.books_if_open() : nullptr;
}

}  // namespace vramguard
