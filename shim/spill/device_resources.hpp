// What spill holds of a device beside its extents. Both parts need device memory, of which there will be none
// when they are wanted, so they are made at once, in the current context.
#pragma once

#include "shim/accounts/services.hpp"
#include "vmm/engine/engine.hpp"

namespace vramguard::spill {

/// Frames that count against the limit and show in the side table.
class AccountedFrames final : public vmm::Frames {
 public:
  AccountedFrames(const Services& services, CUdevice device);

  /// Gives up a little device memory, which the driver then has for the page tables of host mappings.
  void release_cushion();

 protected:
  vmm::Status create(size_t bytes, vmm::Frame& frame) override;
  void release(vmm::Frame frame) override;

 private:
  const Services& services_;
  const CUdevice device_;
  std::atomic<vmm::Frame> cushion_{0};
};

/// Owns a stream for each direction of the link. Safe from any thread.
class CopyStreams {
 public:
  explicit CopyStreams(const Driver& driver) : driver_(driver) { get(); }

  /// Makes them if there are none. Nothing if the driver refuses.
  std::optional<vmm::Streams> get();

  /// Destroys them if they are in that context. No move may be under way.
  void leave(CUcontext context);

 private:
  void destroy(const vmm::Streams& streams) const;

  const Driver& driver_;
  std::mutex mutex_;
  std::optional<vmm::Streams> streams_;
};

}  // namespace vramguard::spill
