#pragma once

#include <memory>

#include "shim/accounts/request.hpp"

namespace vramguard {

/// Keeps a program's own VMM memory in the side table. Such memory lives until its last reference is released
/// and its last mapping is gone. Handles that it did not see created, as imported ones, are someone else's.
class VirtualMemory {
 public:
  explicit VirtualMemory(SideTable& table) : table_(table) {}

  /// The allocation's address is the driver's handle.
  void created(const Allocation& allocation, uint64_t claimed);
  void mapped(CUdeviceptr address, size_t bytes, CUmemGenericAllocationHandle handle);
  void retained(CUmemGenericAllocationHandle handle, CUdeviceptr inside);

  // These update the table before they call the driver: once the driver has a handle or a range back, another
  // thread may be given it.
  CUresult release(CUmemGenericAllocationHandle handle, Forward forward);
  CUresult unmap(CUdeviceptr address, size_t bytes, Forward forward);

 private:
  struct Memory;
  struct Mapping {
    std::shared_ptr<Memory> memory;
    size_t bytes;
  };

  void insert_view(CUdeviceptr address, const Mapping& mapping);

  SideTable& table_;
  std::mutex mutex_;
  std::multimap<CUmemGenericAllocationHandle, std::shared_ptr<Memory>> references_;
  std::map<CUdeviceptr, Mapping> mappings_;
};

}  // namespace vramguard
