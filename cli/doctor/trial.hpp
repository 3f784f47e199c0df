#pragma once

#include "cli/machine.hpp"
#include "cuda/mapped_host.hpp"

namespace vramguard::cli {

/// Allocates and uses each kind of memory, since a driver can report one that it then refuses, or that
/// kernels cannot reach. The device's context must be current. It never frees its mappings, and so is only
/// for a process that is about to end.
class DeviceTrial {
 public:
  DeviceTrial(const Machine& machine, CUdevice device);

  struct Outcome {
    enum class Stage : uint8_t { worked, unsupported, full, refused, unusable };

    Stage stage;
    std::string detail;  ///< How it worked, or how it failed.
  };

  Outcome device_memory() const;

  /// Through a second mapping that only the device can use, as spill makes.
  Outcome host_located_memory();

  /// Whether `host_located_memory` had to fall back on pinned memory, as loans then would.
  bool has_pinned_memory() const { return host_ != nullptr && host_->is_pinned(); }

 private:
  /// Fills the memory, has a kernel change it, and reads it back.
  Outcome use(CUdeviceptr address) const;

  const Driver& driver_;
  CUdevice device_;
  CUfunction kernel_ = nullptr;
  std::unique_ptr<MappedHost> host_;
};

}  // namespace vramguard::cli
