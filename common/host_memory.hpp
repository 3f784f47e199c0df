// How much host memory may be taken without putting the machine or the container at risk.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/result.hpp"
#include "common/sizes.hpp"

namespace vramguard {

/// The host's memory figures at one moment.
struct HostMemory {
  uint64_t total = 0;
  uint64_t available = 0;  ///< `MemAvailable`, which counts clean page cache and no swap.
  /// What is left under the tightest limit of this process's cgroup and its ancestors.
  std::optional<uint64_t> cgroup_room;

  /// The memory that is never taken: `setting`, or by default 6% of RAM, from 512 MiB to 8 GiB.
  uint64_t floor(const std::optional<Size>& setting) const;

  /// What may be taken, above the floor and under the cgroup's limit. A cgroup may not see the memory that
  /// the driver holds for this process, so the caller passes that as `ours`.
  uint64_t room(const std::optional<Size>& floor_setting, uint64_t ours) const;
};

/// Reads `proc` and `sys/fs/cgroup` (v1 and v2) under `sysroot`. No cgroup file means no cgroup limit.
Result<HostMemory> read_host_memory(const std::string& sysroot);

/// How much of a range of this process's own memory would have to be brought into RAM to pin it.
uint64_t bytes_not_in_ram(const void* memory, uint64_t bytes);

}  // namespace vramguard
