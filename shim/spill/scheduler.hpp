#pragma once

#include "shim/process/thread_state.hpp"
#include "shim/spill/access.hpp"
#include "shim/spill/deallocator.hpp"

namespace vramguard::spill {

/// The one way from the program to the device while spill is on. It keeps work clear of moves, and has memory
/// moved for work and for the driver. Safe from any thread.
class Scheduler {
 public:
  using Forward = FunctionRef<CUresult()>;

  Scheduler(const Services& services, Stalls& stalls, Devices& devices, Totals& totals, Access& access,
            Deallocator& deallocator)
      : services_(services),
        stalls_(stalls),
        devices_(devices),
        totals_(totals),
        access_(access),
        deallocator_(deallocator) {}

  /// Places what the work reaches, and calls `forward` to queue it. Nothing moves between the two, and a
  /// later move waits for the work.
  CUresult submit(const Work& work, Forward forward);

  /// For work whose addresses are not read. It finds every extent mapped somewhere.
  CUresult submit(Forward forward) {
    this_thread.was_told_to_flush = false;
    const Gate::Pass pass(stalls_.gate);
    return forward();
  }

  /// Moves extents out for the driver. Returns whether that freed device memory.
  bool make_room(CUdevice device, uint64_t bytes, Urgency urgency);

  /// Movable bytes on this device: the most that `make_room` can free.
  uint64_t resident_bytes(CUdevice device) const;

  void before_capture(CUstream stream);

  /// For a block that is to be exported or registered, or whose `SYNC_MEMOPS` attribute is being set.
  bool pin(CUdeviceptr inside, std::optional<bool> syncs_memops);

 private:
  using Timing = std::unique_ptr<KernelCosts::Timing>;

  Device* device_to_place_on(CUstream stream);
  Timing place(const Work& work, Device& device, Pressure::Pass& pass);
  CUresult forward_timed(Timing timing, CUstream stream, Forward forward);

  const Services& services_;
  Stalls& stalls_;
  Devices& devices_;
  Totals& totals_;
  Access& access_;
  Deallocator& deallocator_;
};

}  // namespace vramguard::spill
