#pragma once

#include "vmm/vmm.hpp"

namespace vramguard::vmm {

/// Checks what needs no device, fills in the defaults, and makes the store, which is not opened yet.
Status complete(const GpuVmmConfig& given, GpuVmmConfig& config);

/// A bound of the configuration, in which zero means none.
inline size_t in_pages(size_t bound, const GpuVmmConfig& config) {
  return bound == 0 ? SIZE_MAX : bound / config.page_size;
}

/// Whether host memory can fill with pages that cannot go on, while a swap or a flush still needs a way
/// through.
inline bool needs_spare_slot(const GpuVmmConfig& config) {
  const bool has_store = config.store != nullptr;
  return config.max_host_bytes != 0 && (has_store ? config.map_evicted : config.max_resident_bytes != 0);
}

}  // namespace vramguard::vmm
