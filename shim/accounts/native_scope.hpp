#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "shim/accounts/report.hpp"
#include "shim/accounts/reservation.hpp"

namespace vramguard {

/// Set for good once any native has been stopped. Until then the guard does not inspect device work.
inline constinit std::atomic<bool> screens_work{false};

/// The state of the Warp native (a C function of Warp's) that is running on this thread.
///
/// It lives on that thread's stack for one call, and no other thread touches it. It is filled in from the
/// driver calls that the native makes, and so is right for any version of Warp.
struct NativeScope {
  /// Who is asking for memory, which decides who may free it.
  struct Requester {
    bool is_warps_allocator = false;  ///< Otherwise the native called the CUDA runtime itself, as cuBQL does.
    bool is_cache = false;            ///< Warp checks it for null, and keeps it for later calls.
    const char* tag = nullptr;        ///< What the native told that allocator it is for. Scratch has none.
  };

  /// A buffer that the native has allocated.
  struct Taken {
    CUdeviceptr address;
    size_t bytes;
    CUstream stream;
    Place place;
    Requester requester;
  };

  const char* name = nullptr;
  bool can_run_dry = false;
  bool lends_past_default_cap = false;
  Requester requester;

  /// From its first failure on, a native runs dry: it gets addresses with no memory behind them, and its
  /// kernels, copies and fills are dropped. So it returns by its usual path, and frees what it took.
  bool is_dry = false;
  uint32_t work_queued = 0;    ///< Kernels, copies and fills that the driver took.
  bool lookup_failed = false;  ///< A kernel that it asked about, without launching it, found no room.
  uint64_t borrowed = 0;
  uint64_t impossible_bytes = 0;  ///< A request that no machine could meet.
  const char* why_not_lend = nullptr;
  CUgraphExec instantiated = nullptr;
  Reservation reservation;
  /// What the native has allocated and not yet freed.
  std::vector<Taken> taken;
  std::optional<Shortfall> shortfall;

  void run_dry() {
    is_dry = can_run_dry;
    if (is_dry) screens_work.store(true);
  }

  /// Removes a buffer from `taken`, and returns whether it was there.
  bool note_freed(CUdeviceptr address) {
    return std::erase_if(taken, [&](const Taken& buffer) { return buffer.address == address; }) > 0;
  }
};

}  // namespace vramguard
