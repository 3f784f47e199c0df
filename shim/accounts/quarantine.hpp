#pragma once

#include <cuda.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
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
    const Library* warp = nullptr;
    std::string message;
    std::vector<std::string> failed_natives;
    bool was_captured = false;  ///< A captured build is then enough to lift it.
    bool stops_graphs = true;

    bool is_object() const { return array_bytes == 0; }
    bool is_reached_by(uint64_t word) const { return word == address || word - address < array_bytes; }
  };

  bool any() const { return any_.load(std::memory_order_relaxed); }

  /// Adds a mark, replacing any earlier one at the same address.
  void add(Mark mark);
  void remove(CUdeviceptr address);
  std::vector<Mark> marks() const;

  /// Kernels also read object ids from arrays, so arrays are searched. This caches the result, which is the
  /// id of a marked object or zero, until the array or the marks change.
  std::optional<uint64_t> id_seen_in(CUdeviceptr array) const;
  void note_id_seen_in(CUdeviceptr array, uint64_t id);
  void forget_contents(CUdeviceptr array);

 private:
  std::atomic<bool> any_{false};
  mutable std::mutex mutex_;
  std::vector<Mark> marks_;
  std::map<CUdeviceptr, uint64_t> ids_seen_;
};

}  // namespace vramguard
