#pragma once

#include "shim/limits/reclaimer.hpp"

namespace vramguard {

/// Asks the driver for an allocation, once. It raises `taken` if the driver took more than was asked for.
using AskDriver = FunctionRef<CUresult(size_t& taken)>;

/// One request as it is put to the driver, and what that has left behind.
struct DriverAttempt {
  const Request& request;
  CUdeviceptr* address;  ///< Where `ask` writes the address, or the handle.
  AskDriver ask;
  CUdevice device = 0;
  size_t bytes = request.bytes;
  size_t claimed = 0;  ///< Set aside under the limit. Inserting the allocation in the side table ends that.
  HostFloor::Claim host_claim = nullptr;  ///< Must be kept until the allocation is in the side table.
  bool at_floor = false;                  ///< It was the host floor that refused.
  bool has_trimmed = false;  ///< A pool's growth was undone, which may have made room for a retry.
};

/// Whether a graph's memory fits, and if not, what stands in the way.
enum class Fit : uint8_t { fits, full, at_floor };

/// The way to the driver under the two ceilings: `VRAMGUARD_LIMIT`, and the host floor of an integrated
/// device.
///
/// It owns no state. Room is claimed before the driver is asked, so two threads cannot both take the last of
/// it. How far a pool or the graphs' reserve grows is known only afterwards, so growth past a ceiling is
/// undone.
class Ceilings : private Services {
 public:
  Ceilings(const Services& services, Reclaimer& reclaimer) : Services(services), reclaimer_(reclaimer) {}

  /// Returns the driver's answer, or its out-of-memory code if a ceiling is in the way.
  CUresult allocate(DriverAttempt& attempt) {
    return accounts.floor.applies(attempt.device) ? allocate_above_floor(attempt)
                                                  : allocate_within_limit(attempt);
  }

  /// Where a ceiling applies, uploads the graph and measures what the driver then holds. Its footprint alone
  /// would not tell, since graphs that run at once cannot share the reserve.
  Fit upload_graph(const Footprint& footprint, CUgraphExec executable, CUstream stream);

 private:
  CUresult allocate_above_floor(DriverAttempt& attempt);
  CUresult allocate_within_limit(DriverAttempt& attempt) {
    if (!limit.applies() || attempt.request.place == Place::host) return attempt.ask(attempt.bytes);
    return attempt.request.kind == Kind::pool ? allocate_from_pool_within_limit(attempt)
                                              : allocate_outright_within_limit(attempt);
  }
  CUresult allocate_outright_within_limit(DriverAttempt& attempt);
  CUresult allocate_from_pool_within_limit(DriverAttempt& attempt);
  CUresult undo_pool_growth(DriverAttempt& attempt);
  HostFloor::Claim claim_host_memory(CUdevice device, uint64_t bytes);
  Held held_on(CUdevice device);
  bool has_crossed_floor(CUdevice device);

  Reclaimer& reclaimer_;
};

}  // namespace vramguard
