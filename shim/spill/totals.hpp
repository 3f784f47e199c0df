#pragma once

#include "shim/spill/devices.hpp"

namespace vramguard::spill {

/// Adds up what spill has done on all devices, and tells the accounts and the user. Safe from any thread.
class Totals {
 public:
  struct Figures {
    uint64_t spilled_bytes = 0;
    uint64_t peak_bytes = 0;
    uint64_t moved_bytes = 0;
    double seconds_lost = 0;
  };

  Totals(const Services& services, const Devices& devices, const Stalls& stalls)
      : services_(services), devices_(devices), stalls_(stalls) {}

  Figures figures() const;
  bool any_is_on_host() const { return figures().spilled_bytes > 0; }

  /// After memory of a device may have moved or changed hands. The first spill is announced.
  void publish(CUdevice device);

  /// After the program's own VMM memory has got host backing, or has given it up.
  void recount_host_backed(CUdevice device);

  void log_exit_summary() const;

 private:
  const Services& services_;
  const Devices& devices_;
  const Stalls& stalls_;
  std::atomic<uint64_t> peak_bytes_{0};
  std::mutex mutex_;                         // Keeps older figures from replacing newer ones.
  std::pair<uint64_t, uint64_t> published_;  // Spilled and moved.
};

/// For driver calls on a device's behalf: makes one of its contexts current, in a relaxed capture mode, and
/// publishes the totals at the end.
class DeviceScope {
 public:
  DeviceScope(const Services& services, Totals& totals, CUdevice device, CUstream stream = nullptr)
      : totals_(totals),
        device_(device),
        relaxed_(services.driver),
        current_(services.driver, services.locator.context_on(device, stream)) {}
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  Totals& totals_;
  CUdevice device_;
  RelaxedCapture relaxed_;
  InContext current_;
};

}  // namespace vramguard::spill
