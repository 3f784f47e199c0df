// The one function of PyTorch's libc10.so that the shim stands in, with its name and parameters.
#pragma once

#include <cstddef>
#include <cstdint>

#define EXPORTED [[gnu::visibility("default")]]

namespace c10 {

struct Device {
  int8_t type;
  int8_t index;
};

// NOLINTNEXTLINE(readability-identifier-naming)
EXPORTED void reportMemoryUsageToProfiler(void* block, int64_t change, size_t in_use, size_t reserved,
                                          Device device);

}  // namespace c10
