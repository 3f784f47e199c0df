#pragma once

#include <sys/mman.h>

#include <deque>
#include <map>

#include "common/sizes.hpp"
#include "cuda/sim/api.hpp"

namespace vramguard::sim {

inline constexpr int kSparse = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
inline constexpr size_t kQuarantine = 512;

inline void* host_pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

/// Drops the contents of a range, and makes it fault.
inline void close_pages(CUdeviceptr address, size_t bytes) {
  [[maybe_unused]] const void* same =
      mmap(host_pointer(address), bytes, PROT_NONE, kSparse | MAP_FIXED, -1, 0);
}

/// Owns the address ranges of the simulated devices. They are real, sparse memory of this process, so what is
/// written to a simulated device can be read back.
class AddressSpace {
 public:
  /// Reserves a range, or returns zero if the process is out of addresses. Unless `open` is set, the range
  /// faults until parts of it are mapped.
  CUdeviceptr reserve(size_t bytes, bool open, size_t alignment = 0) {
    const auto map = [&] {
      return mmap(nullptr, bytes + alignment, open ? PROT_READ | PROT_WRITE : PROT_NONE, kSparse, -1, 0);
    };
    void* memory = map();
    for (; memory == MAP_FAILED && !retired_.empty(); memory = map()) forget_oldest();
    if (memory == MAP_FAILED) return 0;
    auto address = reinterpret_cast<CUdeviceptr>(memory);
    if (alignment != 0) {
      const size_t before = round_up(address, alignment) - address;
      address += before;
      if (before != 0) munmap(memory, before);
      munmap(host_pointer(address + bytes), alignment - before);
    }
    live_[address] = bytes;
    return address;
  }

  /// The range faults from now on. It stays out of use for a while, so that late accesses are caught.
  void retire(CUdeviceptr address) {
    const auto range = live_.extract(address);
    if (range.empty()) return;
    close_pages(address, range.mapped());
    retired_.emplace_back(address, range.mapped());
    if (retired_.size() > kQuarantine) forget_oldest();
  }

  bool contains(CUdeviceptr address, size_t bytes) const {
    auto range = live_.upper_bound(address);
    if (range == live_.begin()) return false;
    --range;
    const size_t offset = address - range->first;
    return offset <= range->second && bytes <= range->second - offset;
  }

  /// The start and size of the range that holds an address, which must be in one.
  std::pair<CUdeviceptr, size_t> range_of(CUdeviceptr address) const {
    return *std::prev(live_.upper_bound(address));
  }

 private:
  void forget_oldest() {
    munmap(host_pointer(retired_.front().first), retired_.front().second);
    retired_.pop_front();
  }

  std::map<CUdeviceptr, size_t> live_;
  std::deque<std::pair<CUdeviceptr, size_t>> retired_;
};

}  // namespace vramguard::sim
