#pragma once

#include <set>

#include "shim/ladder/ladder.hpp"

namespace vramguard {

/// Makes room for a kernel's code before the driver loads it, which it does at the kernel's first use.
///
/// Afterwards is too late: the driver never loads a kernel that has once found no room, and every later
/// launch of it fails with `CUDA_ERROR_UNKNOWN`, which Warp's natives ignore. It owns a page of device memory
/// on each device that Warp uses, which it gives up for code on a full device. Safe from any thread.
class KernelLoader : private LadderParts {
 public:
  KernelLoader(const LadderParts& parts, Ladder& ladder) : LadderParts(parts), ladder_(ladder) {}

  /// Whether the calling thread's kernels come through here. For all others it would not be worth its cost.
  static bool applies(const Config& config) { return this_thread.native != nullptr || config.settings.spill; }

  /// Whether a call may be the one that loads the kernel, which is any number that stands for it.
  bool may_load(const DriverCall& call, uint64_t kernel);

  /// Forwards a call about a kernel. If its code may need room and there is none, a native gets an
  /// out-of-memory and the driver is not asked.
  CUresult use(const DriverCall& call, uint64_t kernel, Forward forward);

  /// The same, where `may_load` has said yes.
  [[gnu::cold]] CUresult use_for_the_first_time(const DriverCall& call, uint64_t kernel, Forward forward);

  /// Takes the device's page, if there is room and it does not have it yet.
  void set_page_aside(CUdevice device);

  /// Before code is unloaded: a later kernel may get the same handle.
  void forget_kernels();

  /// Forgets its kernels. If it was a device's primary one, that device gets its page back.
  void context_ended(CUcontext context);

 private:
  CUresult load(const DriverCall& call, Forward forward);
  bool give_up_page(CUdevice device);
  bool has_room(CUdevice device) const;

  Ladder& ladder_;
  std::array<std::atomic<CUmemGenericAllocationHandle>, kMostDevices> pages_{};
  std::atomic<bool> has_failed_{false};

  // Near the end of a device's memory, first uses take turns. Or one would take the page that is another's.
  std::mutex turn_;

  std::mutex mutex_;
  // With the call that was made, since not every one loads. Null is one that does.
  std::set<std::tuple<uint64_t, CUcontext, const char*>> used_;
  // Hashes of some of those, which a launch can check without the lock.
  std::array<std::atomic<uint64_t>, 1024> recently_used_{};
};

}  // namespace vramguard
