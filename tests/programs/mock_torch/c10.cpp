#include "tests/programs/mock_torch/c10.hpp"

#include <atomic>

namespace {

std::atomic<int64_t> changes{0};

}  // namespace

void c10::reportMemoryUsageToProfiler(void* /*block*/, int64_t change, size_t /*in_use*/, size_t /*reserved*/,
                                      Device device) {
  if (device.type == 1 && device.index == 0) changes += change;
}

/// The sum of the changes that reached the profiler.
extern "C" EXPORTED int64_t profiled_bytes() { return changes; }
