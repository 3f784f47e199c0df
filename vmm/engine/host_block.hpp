#pragma once

#include "common/host_budget.hpp"
#include "cuda/mapped_host.hpp"

namespace vramguard::vmm {

/// Owns one piece of pinned host memory, and its share of the host budget. It is empty until one of the two
/// ways of getting memory has succeeded. Its owner must know that the device is done with it before
/// destroying it.
class HostBlock {
 public:
  HostBlock(const Driver& driver, HostBudget::Share share) : driver_(driver), share_(std::move(share)) {}
  ~HostBlock();

  /// Memory that is only copied to and from. It can have huge pages, of which there are far fewer to fault in
  /// and to pin.
  bool register_own_memory();

  /// Memory that kernels can use in place.
  bool take_from_driver(CUdevice device);

  CUdeviceptr address() const { return address_; }
  size_t bytes() const { return share_.bytes(); }

  /// Null unless the memory is the driver's.
  MappedHost* mapped() const { return mapped_.get(); }

 private:
  const Driver& driver_;
  HostBudget::Share share_;
  CUdeviceptr address_ = 0;
  std::unique_ptr<MappedHost> mapped_;
  void* own_memory_ = nullptr;
  bool is_registered_ = false;
};

}  // namespace vramguard::vmm
