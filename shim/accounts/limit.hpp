#pragma once

#include "planner/free_memory.hpp"
#include "shim/accounts/accounts.hpp"

namespace vramguard {

/// The arithmetic of `VRAMGUARD_LIMIT`, the most that this process may hold on each device.
///
/// It owns only the setting; claims are kept in the side table. Every method but `applies` and `bytes` asks
/// the driver for the reserves, and so needs a relaxed capture mode.
class Limit {
 public:
  Limit(const Driver& driver, const std::optional<Size>& setting, Accounts& accounts)
      : driver_(driver), setting_(setting), accounts_(accounts) {}

  bool applies() const { return setting_.has_value(); }

  /// The limit in bytes, which is at most the device's total. `UINT64_MAX` if there is none.
  uint64_t bytes(CUdevice device) const;

  /// Turns the driver's figures into those that the program is shown. An integrated device's free memory is
  /// the host's, with or without a limit.
  DeviceView apply(DeviceView real, CUdevice device);

  /// Sets bytes aside in the side table, so that two threads cannot both take the last of the room.
  bool claim(CUdevice device, uint64_t bytes);

  // How far a pool or the graphs grow is known only afterwards. These say whether it is worth trying, and
  // whether what was tried must be undone.
  bool pool_might_serve(CUdevice device, uint64_t bytes);
  bool graph_might_fit(CUdevice device, uint64_t footprint);
  bool is_exceeded(CUdevice device);

 private:
  const Driver& driver_;
  const std::optional<Size> setting_;
  Accounts& accounts_;
};

}  // namespace vramguard
