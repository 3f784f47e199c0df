#pragma once

#include <algorithm>
#include <map>
#include <mutex>

#include "cuda/driver.hpp"

namespace vramguard::spill {

/// What spill has served in each pool's name, for the pool's queries to add. Safe from any thread.
class PoolBooks {
 public:
  explicit PoolBooks(const Driver& driver) : driver_(driver) {}

  void add(CUmemoryPool pool, uint64_t bytes) {
    std::unique_lock lock(mutex_);
    const auto [entry, is_new] = pools_.try_emplace(pool);
    Figures& figures = entry->second;
    figures.used += bytes;
    figures.most_used = std::max(figures.most_used, figures.used);
    figures.most_reserved = std::max(figures.most_reserved, figures.used);
    lock.unlock();
    if (is_new) attribute_was_set(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  }

  void remove(CUmemoryPool pool, uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = pools_.find(pool); known != pools_.end())
      known->second.used -= std::min(known->second.used, bytes);
  }

  /// Zero for an attribute that is no figure of bytes.
  uint64_t figure(CUmemoryPool pool, CUmemPool_attribute which) {
    const std::scoped_lock lock(mutex_);
    const auto known = pools_.find(pool);
    if (known == pools_.end()) return 0;
    if (which == CU_MEMPOOL_ATTR_USED_MEM_HIGH) return known->second.most_used;
    if (which == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) return known->second.most_reserved;
    const bool is_current =
        which == CU_MEMPOOL_ATTR_USED_MEM_CURRENT || which == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT;
    return is_current ? known->second.used : 0;
  }

  void attribute_was_set(CUmemoryPool pool, CUmemPool_attribute which) {
    cuuint64_t threshold = 0;
    driver_.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
    const std::scoped_lock lock(mutex_);
    const auto known = pools_.find(pool);
    if (known == pools_.end()) return;
    Figures& figures = known->second;
    figures.keeps_memory = threshold > 0;
    if (which == CU_MEMPOOL_ATTR_USED_MEM_HIGH) figures.most_used = figures.used;
    if (which == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) figures.most_reserved = figures.used;
  }

  /// Whether any of them has a release threshold.
  bool any_keeps_memory() {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(pools_, [](const auto& entry) { return entry.second.keeps_memory; });
  }

  void forget(CUmemoryPool pool) {
    const std::scoped_lock lock(mutex_);
    pools_.erase(pool);
  }

 private:
  struct Figures {
    uint64_t used = 0;
    uint64_t most_used = 0;
    uint64_t most_reserved = 0;
    bool keeps_memory = false;
  };

  const Driver& driver_;
  std::mutex mutex_;
  std::map<CUmemoryPool, Figures> pools_;
};

}  // namespace vramguard::spill
