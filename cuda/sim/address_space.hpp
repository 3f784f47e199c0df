#pragma once

#include <deque>
#include <map>

#include "cuda/sim/api.hpp"

namespace vramguard::sim {

/// Owns the address ranges of the simulated devices. They are real, sparse memory of this process, so what is
/// written to a simulated device can be read back.
class AddressSpace {
 public:
  /// Reserves a range, or returns zero if the process is out of addresses. Unless `open` is set, the range
  /// faults until parts of it are mapped.
  CUdeviceptr reserve(size_t bytes, bool open, size_t alignment = 0);

  /// The range faults from now on. It stays out of use for a while, so that late accesses are caught.
  void retire(CUdeviceptr address);

  bool contains(CUdeviceptr address, size_t bytes) const;

  /// The start and size of the range that holds an address, which must be in one.
  std::pair<CUdeviceptr, size_t> range_of(CUdeviceptr address) const {
    return *std::prev(live_.upper_bound(address));
  }

 private:
  void forget_oldest();

  std::map<CUdeviceptr, size_t> live_;
  std::deque<std::pair<CUdeviceptr, size_t>> retired_;
};

/// Drops the contents of a range, and makes it fault.
void close_pages(CUdeviceptr address, size_t bytes);

inline void* host_pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace vramguard::sim
