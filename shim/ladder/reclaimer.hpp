// The ladder's second step: hand back to the device what pools and graphs hold but do not use.
#pragma once

#include "planner/free_memory.hpp"
#include "shim/accounts/limit.hpp"
#include "shim/process/captures.hpp"

namespace vramguard {
namespace spill {
class Spill;
}

/// A context of the device must be current, in a relaxed capture mode.
class Reclaimer {
 public:
  Reclaimer(const Driver& driver, Captures& captures, Accounts& accounts, Limit& limit)
      : driver_(driver), captures_(captures), accounts_(accounts), limit_(limit) {}

  /// Returns whether a retry is worth making. Reserves that could not add up to `wanted` are left alone: they
  /// make the program faster, and it may be failing on purpose.
  bool reclaim(CUdevice device, CUstream stream, uint64_t wanted);

  /// First waits for the frees that are queued on the legacy stream and on `stream`.
  void trim_pools(CUdevice device, CUstream stream);

  /// First waits for `stream`: a graph that is scheduled there keeps its memory.
  void trim_graphs(CUdevice device, CUstream stream);

  /// Within the limit.
  FreeMemory free_memory(CUdevice device);

  spill::Spill* spill = nullptr;  ///< Its idle extents are a reserve too.

 private:
  void wait_for_frees(CUstream stream);
  void wait_for_streams(CUstream stream);
  void trim_idle_pools(CUdevice device);

  const Driver& driver_;
  Captures& captures_;
  Accounts& accounts_;
  Limit& limit_;
};

}  // namespace vramguard
