#pragma once

#include <map>
#include <vector>

#include "cuda/driver.hpp"

namespace vramguard {

/// The memory that a graph's own allocation nodes ask of one device.
struct Footprint {
  /// What the driver reserves for it, which is more than is ever live at once.
  uint64_t bytes = 0;
  CUdevice device = 0;
  std::map<CUdeviceptr, size_t> survivors;  ///< Still allocated when a launch ends.
  std::vector<CUdeviceptr> frees;           ///< Of buffers that other graphs made, on any device.

  /// The allocation and free nodes in order, each with its buffer. A free has zero bytes.
  std::vector<std::pair<CUdeviceptr, size_t>> steps;

  /// The most that is live at once during `steps`, counting only the buffers that `counts` accepts.
  uint64_t peak_of(FunctionRef<bool(CUdeviceptr)> counts) const;
};

/// One footprint for each device that the graph allocates on. A graph without memory nodes has none.
std::vector<Footprint> measure_footprints(const Driver& driver, CUgraph graph);

}  // namespace vramguard
