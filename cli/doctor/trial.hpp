#pragma once

#include "cli/machine.hpp"
#include "cuda/mapped_host.hpp"

namespace vramguard::cli {

/// Really uses each kind of memory, since a driver can report one that it then refuses, or that kernels
/// cannot reach. The device's context must be current. It is for a process that ends soon, and leaves its
/// mappings to that.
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

  /// What loans fall back on, if `host_located_memory` was not had.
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
