#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "common/process_local.hpp"
#include "shim/warp/needs.hpp"

namespace vramguard::warp {

/// Owns what the guard knows of the live volumes, trees, meshes and hash grids, by id. An id is a device
/// address, so it is unique across copies of Warp. Safe to use from any thread.
class Objects {
 public:
  void put(uint64_t id, const Object& object) {
    const std::scoped_lock lock(mutex_);
    objects_[id] = object;
  }

  /// Nothing unless a guarded create made an object of that kind with that id.
  std::optional<Object> find(uint64_t id, const void* destructor) const {
    const std::scoped_lock lock(mutex_);
    const auto found = objects_.find(id);
    if (found == objects_.end() || found->second.destructor != destructor) return std::nullopt;
    return found->second;
  }

  Object take(uint64_t id) {
    const std::scoped_lock lock(mutex_);
    const auto node = objects_.extract(id);
    return node.empty() ? Object{} : node.mapped();
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, Object> objects_;
};

/// The process's own. A forked child starts with none.
inline constinit ProcessLocal<Objects> live_objects;

}  // namespace vramguard::warp
