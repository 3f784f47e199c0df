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
  uint64_t bytes(CUdevice device) const {
    size_t total = 0;
    driver_.cuDeviceTotalMem(&total, device);
    // Before `cuInit` there is no total, and the driver's own error must come through.
    return setting_ && total > 0 ? setting_->within(total) : UINT64_MAX;
  }

  /// Turns the driver's figures into those that the program is shown. An integrated device's free memory is
  /// the host's, with or without a limit.
  DeviceView apply(DeviceView real, CUdevice device) {
    if (const auto host = accounts_.host_room(device)) real = real.on_host(host->usable);
    return applies() ? real.within(bytes(device), accounts_.held(device).total()) : real;
  }

  /// Sets bytes aside in the side table, so that two threads cannot both take the last of the room.
  bool claim(CUdevice device, uint64_t bytes) {
    const uint64_t most = less_or_zero(this->bytes(device), accounts_.held(device).reserves());
    if (!accounts_.table.claim(device, bytes, most)) return false;
    // Another thread's pool may have grown meanwhile. It checks after growing, so one of the two sees the
    // other.
    if (!is_exceeded(device)) return true;
    accounts_.table.unclaim(device, bytes);
    return false;
  }

  // How far a pool or the graphs grow is known only afterwards. These say whether it is worth trying, and
  // whether what was tried must be undone.
  bool pool_might_serve(CUdevice device, uint64_t bytes) {
    const Held held = accounts_.held(device);
    return bytes <= less_or_zero(this->bytes(device), held.total() - held.idle_in_pools());
  }

  bool graph_might_fit(CUdevice device, uint64_t footprint) {
    const Held held = accounts_.held(device);
    return footprint <= less_or_zero(bytes(device), held.total() - held.graph_reserve);
  }

  bool is_exceeded(CUdevice device) {
    const Held held = accounts_.held(device);
    return held.total() + held.tally.claimed > bytes(device);
  }

 private:
  const Driver& driver_;
  const std::optional<Size> setting_;
  Accounts& accounts_;
};

}  // namespace vramguard
