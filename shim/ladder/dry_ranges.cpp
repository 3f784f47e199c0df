#include "shim/ladder/dry_ranges.hpp"

namespace vramguard {

constexpr size_t kPage = 2 * kMiB;
constexpr std::chrono::seconds kDryRangeTimeout{10};

CUdeviceptr DryRanges::make(size_t bytes, CUdevice device) {
  Range range{.bytes = bytes < SIZE_MAX / 2 ? round_up(bytes, kPage) : 0, .device = device};
  const RelaxedCapture relaxed(driver);
  if (range.bytes == 0 ||
      driver.cuMemAddressReserve(&range.address, range.bytes, kPage, 0, 0) != CUDA_SUCCESS) {
    range.bytes = 0;
    range.address = reinterpret_cast<CUdeviceptr>(std::make_unique<char>().release());
  }
  const std::scoped_lock lock(mutex_);
  ranges_[range.address] = range;
  ++count_;
  return range.address;
}

bool DryRanges::release(CUdeviceptr address, CUstream stream) {
  std::vector<Range> freed;
  bool is_ours = false;
  {
    const std::scoped_lock lock(mutex_);
    freed.swap(freed_in_use_);
    const auto node = ranges_.extract(address);
    is_ours = !node.empty();
    if (is_ours) freed.push_back(node.mapped());
  }
  for (const Range& range : freed) {
    const RelaxedCapture relaxed(driver);
    if (!range.is_backed || device_is_done(range.address == address ? stream : nullptr)) {
      destroy(range);
      continue;
    }
    const std::scoped_lock lock(mutex_);
    freed_in_use_.push_back(range);
  }
  return is_ours;
}

// Unmapping does not wait for kernels, as a free does. The legacy stream waits for every blocking one.
bool DryRanges::device_is_done(CUstream stream) {
  bool is_done = false;
  poll_until(kDryRangeTimeout, [&] {
    const bool could_look = captures.while_none([&] {
      is_done = driver.cuStreamQuery(CU_STREAM_LEGACY) != CUDA_ERROR_NOT_READY &&
                (stream == nullptr || driver.cuStreamQuery(stream) != CUDA_ERROR_NOT_READY);
    });
    return is_done || !could_look;
  });
  return is_done;
}

void DryRanges::destroy(const Range& range) {
  if (range.is_backed) driver.cuMemUnmap(range.address, range.bytes);
  if (range.bytes > 0) {
    driver.cuMemAddressFree(range.address, range.bytes);
  } else {
    delete reinterpret_cast<char*>(range.address);
  }
  --count_;
}

std::vector<DryRanges::Range> DryRanges::unbacked_ranges_at(uint64_t word) const {
  std::vector<Range> found;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, range] : ranges_) {
    if (range.is_kept && !range.is_backed && word != 0 && (range.contains(word) || range.owner == word))
      found.push_back(range);
  }
  return found;
}

CUresult DryRanges::back(const Range& range) {
  const RelaxedCapture relaxed(driver);
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, {range.device}},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  const CUmemAllocationProp properties = memory_on(access.location.id);
  CUmemGenericAllocationHandle memory = 0;
  CUresult status = driver.cuMemCreate(&memory, range.bytes, &properties, 0);
  if (status != CUDA_SUCCESS) return status;
  status = driver.cuMemMap(range.address, range.bytes, 0, memory, 0);
  driver.cuMemRelease(memory);  // The mapping keeps it.
  if (status != CUDA_SUCCESS) return status;
  status = driver.cuMemSetAccess(range.address, range.bytes, &access, 1);
  if (status == CUDA_SUCCESS) {
    change(range.address, [](Range& backed) { backed.is_backed = true; });
  } else {
    driver.cuMemUnmap(range.address, range.bytes);
  }
  return status;
}

void DryRanges::change(CUdeviceptr inside, FunctionRef<void(Range&)> edit) {
  const std::scoped_lock lock(mutex_);
  for (auto& [address, range] : ranges_) {
    if (range.contains(inside)) edit(range);
  }
}

}  // namespace vramguard
