#include "shim/accounts/pools.hpp"

#include <utility>

#include "common/poll.hpp"
#include "cuda/location.hpp"
#include "cuda/scopes.hpp"
#include "planner/free_memory.hpp"

namespace vramguard {

Pools::Supply Pools::supply_at(const CUmemLocation& location, CUmemAllocationType type) const {
  const auto device = device_charged_for(driver_, location);
  if (type == CU_MEM_ALLOCATION_TYPE_MANAGED) return {Kind::managed, Place::device, device};
  if (!device) return {Kind::pinned, Place::host, device};
  return {Kind::pool, Place::device, device, location.type != CU_MEM_LOCATION_TYPE_DEVICE};
}

void Pools::add(CUmemoryPool pool, const Supply& supply) {
  const std::scoped_lock lock(mutex_);
  known_.try_emplace(pool, Known{supply});
}

void Pools::forget(CUmemoryPool pool) {
  {
    const std::scoped_lock lock(mutex_);
    known_.erase(pool);
  }
  poll_until(std::chrono::seconds(2), [&] { return readers_.load() == 0; });
}

bool Pools::holds_memory_after_trim(CUmemoryPool pool) const {
  driver_.cuMemPoolTrimTo(pool, 0);
  return measure_pools(driver_, {&pool, 1}).reserved > 0;
}

// As the driver does when the current pool is destroyed. Its calls that take a location are the newer ones.
void Pools::stop_serving_from(CUmemoryPool pool, CUmemLocation location) const {
  constexpr CUmemAllocationType kType = CU_MEM_ALLOCATION_TYPE_PINNED;
  CUmemoryPool found = nullptr;
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
    if (driver_.cuDeviceGetMemPool(&found, location.id) == CUDA_SUCCESS && found == pool &&
        driver_.cuDeviceGetDefaultMemPool(&found, location.id) == CUDA_SUCCESS)
      driver_.cuDeviceSetMemPool(location.id, found);
  } else if (driver_.cuMemGetMemPool(&found, &location, kType) == CUDA_SUCCESS && found == pool &&
             driver_.cuMemGetDefaultMemPool(&found, &location, kType) == CUDA_SUCCESS) {
    driver_.cuMemSetMemPool(&location, kType, found);
  }
}

CUresult Pools::destroy(CUmemoryPool pool) {
  const Supply supply = supply_of(pool);
  if (const RelaxedCapture relaxed(driver_);
      supply.created_at && supply.kind == Kind::pool && holds_memory_after_trim(pool)) {
    cuuint64_t nothing = 0;
    driver_.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &nothing);
    stop_serving_from(pool, *supply.created_at);
    const std::scoped_lock lock(mutex_);
    if (std::exchange(known_[pool].is_retired, true)) return CUDA_SUCCESS;
    retired_.push_back(pool);
    ++retired_count_;
    return CUDA_SUCCESS;
  }
  forget(pool);
  const CUresult status = driver_.cuMemPoolDestroy(pool);
  if (status != CUDA_SUCCESS && supply.device) add(pool, supply);  // A device's default pool lives on.
  return status;
}

void Pools::collect_retired() {
  constexpr size_t kMostExamined = 4;
  std::vector<CUmemoryPool> examined;
  {
    const std::scoped_lock lock(mutex_);
    for (; !retired_.empty() && examined.size() < kMostExamined; retired_.pop_front())
      examined.push_back(retired_.front());
  }
  const RelaxedCapture relaxed(driver_);
  retired_count_ -= std::erase_if(examined, [&](CUmemoryPool pool) {
    if (measure_pools(driver_, {&pool, 1}).used > 0 || holds_memory_after_trim(pool)) return false;
    forget(pool);
    driver_.cuMemPoolDestroy(pool);
    return true;
  });
  const std::scoped_lock lock(mutex_);
  retired_.insert(retired_.end(), examined.begin(), examined.end());
}

Pools::Supply Pools::supply_of(CUmemoryPool pool) {
  const std::scoped_lock lock(mutex_);
  const auto known = known_.find(pool);
  return known != known_.end() ? known->second.supply : Supply{};
}

[[gnu::hot]] void Pools::note_use(CUdevice device, CUmemoryPool pool) {
  if (pool != nullptr) {
    add(pool, {.device = device});
  } else if ((devices_with_pools_.load() & bit_of(device)) == 0) {
    devices_with_pools_ |= bit_of(device);
  }
}

void Pools::with_pools(CUdevice device, FunctionRef<void(std::span<const CUmemoryPool>)> use) {
  ++readers_;
  std::vector<CUmemoryPool> pools;
  CUmemoryPool standard = nullptr;
  if ((devices_with_pools_.load() & bit_of(device)) != 0 &&
      driver_.cuDeviceGetDefaultMemPool(&standard, device) == CUDA_SUCCESS) {
    pools.push_back(standard);
  }
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [pool, known] : known_) {
      const Supply& supply = known.supply;
      if (pool != standard && supply.kind == Kind::pool && supply.device == device) pools.push_back(pool);
    }
  }
  use(pools);
  --readers_;
}

}  // namespace vramguard
