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

/// What failed natives left half built, and no work may read until it is built again or freed.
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

  /// In place of any earlier mark at that address.
  void add(Mark mark);
  void remove(CUdeviceptr address);
  std::vector<Mark> marks() const;

  /// Kernels also find ids in arrays. What an array was seen to hold is kept until it changes, or the marks
  /// do: the id of a marked object, or zero.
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
