#pragma once

#include "vmm/engine/engine.hpp"

namespace vramguard::vmm {

/// Writes extents to a store. The mover reads them back as they arrive. Each method takes the engine's lock,
/// and lets it go meanwhile.
class StoreTier {
 public:
  StoreTier(const Driver& driver, Engine& engine, PageStore& store)
      : driver_(driver), engine_(engine), store_(store) {}

  /// Frees the slots of up to `count` settled extents, the coldest on the host. Nothing if there is none.
  std::optional<Status> take_coldest(Lock& lock, size_t count);

  /// Writes up to `count` extents from `next` on, which stay where they are, and moves `next` past them. It
  /// stops early at one that is not settled, and at one on the device for which no slot is free.
  Status save(Lock& lock, ExtentId& next, size_t count, const Streams& streams);

 private:
  Status write(const Batch& batch, size_t& written);

  const Driver& driver_;
  Engine& engine_;
  PageStore& store_;
};

}  // namespace vramguard::vmm
