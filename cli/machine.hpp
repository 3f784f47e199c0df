#pragma once

#include <memory>

#include "planner/host_floor.hpp"

namespace vramguard::cli {

/// What one device can give to a new process.
struct DeviceMemory {
  uint64_t total = 0;
  uint64_t driver_free = 0;
  uint64_t usable = 0;
  std::optional<uint64_t> limit;
  std::optional<HostRoom> host;
  bool integrated = false;
};

/// Owns the driver that the settings name, for the subcommands that call it themselves. It is never unloaded.
class Machine {
 public:
  /// Reads the settings from the environment, loads the driver, and starts it.
  static Result<std::unique_ptr<Machine>> open();

  /// As `open`, but the driver is not started, so a forked child can still do that.
  static Result<std::unique_ptr<Machine>> load();

  Machine(Settings given, void* library);

  Result<void> check_device(int device) const;
  std::string name_of(CUdevice device) const;

  /// Measures a device in its primary context, whose own memory any program would need too. `taken` is what
  /// this process holds.
  Result<DeviceMemory> measure(CUdevice device, uint64_t taken = 0);

  const Settings settings;
  const Log log{settings.log_level, settings.log_file};
  const Driver driver;
  HostFloor floor{driver, settings, log};

  const bool is_simulated;
};

}  // namespace vramguard::cli
