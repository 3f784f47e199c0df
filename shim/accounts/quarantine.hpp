#pragma once

#include <cuda.h>

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace vramguard {

struct Library;

/// Owns the marks on objects and arrays that a failed native left half built. No work may read a marked
/// address until it has been built again or freed. Safe to use from any thread.
class Quarantine {
 public:
  struct Mark {
    CUdeviceptr address = 0;  ///< An object's id, or the start of an array that was being rewritten in place.
    size_t array_bytes = 0;   ///< Zero for an object.
    size_t bytes_in_use = 0;  ///< Of an array. Overwriting this many lifts the mark.
    const Library* warp = nullptr;
    std::string message;
    std::vector<std::string> failed_natives;
    bool was_captured = false;  ///< A captured build is then enough to lift it.
    /// No call failed, and the program may have worked bare. Only a kernel that gets the id itself is
    /// refused.
    bool is_merely_empty = false;
    uint64_t serial = 0;  ///< `add` sets it. It rises.

    bool is_object() const { return array_bytes == 0; }
    bool is_sought_in_arrays() const { return is_object() && !is_merely_empty; }
    bool is_reached_by(uint64_t word) const { return word == address || word - address < array_bytes; }
  };

  bool any() const { return any_.load(std::memory_order_relaxed); }

  /// Adds a mark, replacing any earlier one at the same address.
  void add(Mark mark) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(marks_, [&](const Mark& earlier) { return earlier.address == mark.address; });
    if (mark.is_sought_in_arrays()) without_ids_.clear();
    mark.serial = ++serial_;
    marks_.push_back(std::move(mark));
    any_.store(true);
  }

  void remove(CUdeviceptr address) {
    const std::scoped_lock lock(mutex_);
    without_ids_.erase(address);
    std::erase_if(marks_, [&](const Mark& mark) { return mark.address == address; });
    any_.store(!marks_.empty());
  }

  std::vector<Mark> marks() const {
    const std::scoped_lock lock(mutex_);
    return marks_;
  }

  uint64_t latest_serial() const { return serial_.load(); }

  /// Kernels also find ids in arrays. A kernel that gets a marked id is refused, so memory that holds none
  /// stays so until it is copied to, or another object is marked.
  bool holds_no_id(CUdeviceptr address, size_t bytes) const {
    const std::scoped_lock lock(mutex_);
    const auto after = without_ids_.upper_bound(address);
    return after != without_ids_.begin() && std::prev(after)->second >= address + bytes;
  }

  void note_no_id(CUdeviceptr address, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    drop_overlaps(address, bytes);
    without_ids_[address] = address + bytes;
  }

  void forget_contents(CUdeviceptr address, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    drop_overlaps(address, bytes);
  }

 private:
  void drop_overlaps(CUdeviceptr address, size_t bytes) {
    auto next = without_ids_.upper_bound(address);
    if (next != without_ids_.begin() && std::prev(next)->second > address) --next;
    while (next != without_ids_.end() && next->first < address + bytes) next = without_ids_.erase(next);
  }

  std::atomic<bool> any_{false};
  std::atomic<uint64_t> serial_{0};
  mutable std::mutex mutex_;
  std::vector<Mark> marks_;
  std::map<CUdeviceptr, CUdeviceptr> without_ids_;  // From start to end. None overlap.
};

}  // namespace vramguard
