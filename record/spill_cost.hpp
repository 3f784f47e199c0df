#pragma once

#include "common/format.hpp"
#include "common/sizes.hpp"
#include "record/record_format.hpp"

namespace vramguard::record {

/// What spill has cost the process. A record has this block from its first spill on.
struct SpillBlock {
  Counter peak_bytes;  ///< The most that was on the host. With that much more on the device, none would have
                       ///< been.
  Counter moved_bytes;
  Counter bytes_a_step;  ///< Zero unless the program's work has repeated.
  Counter microseconds_lost;
  Counter link_bytes_a_second;  ///< In both directions together, while any copy was under way.

  double seconds_lost() const { return static_cast<double>(microseconds_lost.get()) / 1e6; }

  std::string describe() const {
    const std::string peak = format_size(peak_bytes.get());
    std::string text = formatted("spilled {} at the peak, moved {}, and lost {:.2f} s to those moves", peak,
                                 format_size(moved_bytes.get()), seconds_lost());
    if (bytes_a_step.get() > 0) text += formatted("; a step moved {}", format_size(bytes_a_step.get()));
    if (link_bytes_a_second.get() > 0)
      text +=
          formatted("; the link carried {:.1f} GB/s", static_cast<double>(link_bytes_a_second.get()) / 1e9);
    return text + formatted("; {} more device memory would have avoided that", peak);
  }
};
static_assert(sizeof(SpillBlock) == 40, "stored records must stay readable");

}  // namespace vramguard::record
