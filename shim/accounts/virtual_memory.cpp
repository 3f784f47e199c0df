#include "shim/accounts/virtual_memory.hpp"

namespace vramguard {

/// Its entry in the side table is keyed by this object's address, since the driver may reuse the handle
/// before this is gone.
struct VirtualMemory::Memory : Immovable {
  Memory(SideTable& table, const Allocation& allocation, uint64_t claimed) : table(table), entry(allocation) {
    entry.address = reinterpret_cast<uintptr_t>(this);
    table.insert_handle(entry, claimed);
  }
  ~Memory() { table.remove_handle(entry.address); }

  SideTable& table;
  Allocation entry;
};

void VirtualMemory::created(const Allocation& allocation, uint64_t claimed) {
  auto memory = std::make_shared<Memory>(table_, allocation, claimed);
  const std::scoped_lock lock(mutex_);
  references_.emplace(allocation.address, std::move(memory));
}

void VirtualMemory::insert_view(CUdeviceptr address, const Mapping& mapping) {
  Allocation view = mapping.memory->entry;
  view.address = address;
  view.bytes = mapping.bytes;
  view.is_view = true;
  table_.insert(view);
}

void VirtualMemory::mapped(CUdeviceptr address, size_t bytes, CUmemGenericAllocationHandle handle) {
  const std::scoped_lock lock(mutex_);
  const auto reference = references_.find(handle);
  if (reference != references_.end()) insert_view(address, mappings_[address] = {reference->second, bytes});
}

void VirtualMemory::retained(CUmemGenericAllocationHandle handle, CUdeviceptr inside) {
  const std::scoped_lock lock(mutex_);
  const auto after = mappings_.upper_bound(inside);
  if (after == mappings_.begin()) return;
  const auto& [address, mapping] = *std::prev(after);
  if (inside - address < mapping.bytes) references_.emplace(handle, mapping.memory);
}

CUresult VirtualMemory::release(CUmemGenericAllocationHandle handle, Forward forward) {
  std::unique_lock lock(mutex_);
  auto reference = references_.extract(handle);
  lock.unlock();
  const CUresult status = forward();
  lock.lock();
  if (status != CUDA_SUCCESS) references_.insert(std::move(reference));
  return status;
}

CUresult VirtualMemory::unmap(CUdeviceptr address, size_t bytes, Forward forward) {
  std::map<CUdeviceptr, Mapping> unmapped;
  std::unique_lock lock(mutex_);
  for (auto next = mappings_.lower_bound(address);
       next != mappings_.end() && next->first - address < bytes;) {
    table_.remove(next->first);
    unmapped.insert(mappings_.extract(next++));
  }
  lock.unlock();
  const CUresult status = forward();
  if (status == CUDA_SUCCESS) return status;
  lock.lock();
  for (const auto& [start, mapping] : unmapped) insert_view(start, mapping);
  mappings_.merge(unmapped);
  return status;
}

}  // namespace vramguard
