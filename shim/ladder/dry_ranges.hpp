#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "shim/accounts/services.hpp"

namespace vramguard {

/// Owns the address ranges that a native gets in place of memory while it runs dry.
///
/// Most are freed before the native returns. One that Warp keeps, as a growing hash grid does, must be backed
/// with device memory before any work reaches it.
class DryRanges : private Services {
 public:
  struct Range {
    CUdeviceptr address = 0;
    /// A multiple of the device's page size. Zero if no range could be reserved, and the address is then only
    /// a unique token.
    size_t bytes = 0;
    CUdevice device = 0;
    uint64_t owner = 0;          ///< The id of the object that kept it.
    bool missed_upload = false;  ///< It should hold data that was dropped, so no memory can make it right.
    bool is_kept = false;        ///< Its native has ended, and has not freed it.
    bool is_backed = false;

    bool contains(CUdeviceptr inside) const { return inside == address || inside - address < bytes; }
    bool can_be_backed() const { return bytes > 0 && !missed_upload; }
  };

  explicit DryRanges(const Services& services) : Services(services) {}

  bool any() const { return count_.load(std::memory_order_relaxed) > 0; }

  /// Reserves a range with no memory behind it. It always returns an address.
  CUdeviceptr make(size_t bytes, CUdevice device);

  /// Frees a range. Returns false for any other address. A null stream is a plain free.
  bool release(CUdeviceptr address, CUstream stream);

  /// The kept ranges without memory that `word` points into, or whose owner has the id `word`. A stale word
  /// may point into a range of another thread's native, which is about to free it.
  std::vector<Range> unbacked_ranges_at(uint64_t word) const;

  /// Maps device memory behind a range, and returns the driver's answer.
  CUresult back(const Range& range);

  /// Changes the range that holds `inside`, if one does.
  void change(CUdeviceptr inside, FunctionRef<void(Range&)> edit);

 private:
  bool device_is_done(CUstream stream);
  void destroy(const Range& range);

  std::atomic<size_t> count_{0};  // With those that are freed, but may still be in use.

  mutable std::mutex mutex_;  // Guards the rest. No driver call is made under it.
  std::map<CUdeviceptr, Range> ranges_;
  std::vector<Range> freed_in_use_;
};

}  // namespace vramguard
