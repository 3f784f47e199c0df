#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace vramguard {

/// Records store these numbers, so new ones go at the end.
enum class Kind : uint8_t { plain, pool, graph, vmm, pinned, managed, array };
inline constexpr std::array<std::string_view, 7> kKindNames{"plain",  "pool",    "graph", "vmm",
                                                            "pinned", "managed", "array"};

constexpr std::string_view name_of(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

/// Where an allocation's pages are. A loan is host memory that stands in for the device's.
enum class Place : uint8_t { device, host, loan };

/// What is known of the thread that first came to a site. Records store these numbers.
// NOLINTNEXTLINE(performance-enum-size)
enum class ThreadRole : uint16_t {
  unknown,
  beside_python,  ///< It runs no Python, in a process whose Python frames can be read.
  backward_pass,  ///< One of PyTorch's autograd threads.
};

}  // namespace vramguard
