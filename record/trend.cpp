#include "record/trend.hpp"

#include <bit>

#include "common/sizes.hpp"

namespace vramguard::record {
namespace {

constexpr uint64_t kShortestStepMicroseconds = 1000;
constexpr uint64_t kFewestSteps = 32;
constexpr uint64_t kLeastGrowth = kMiB;

/// A site has levelled off once it has missed this many steps, or an eighth of all that it has made.
constexpr uint64_t kStepsMissed = 8;

// Time is a poor witness, since a process takes long to exit. It matters where the steps allocate nothing
// else, so that the clock of allocations stands still when the site does.
constexpr double kGraceSeconds = 5;
constexpr double kGraceSecondsWithoutClock = 0.5;

/// From `from` to `to`. Never negative, since the wall clock may be set back.
double distance(uint64_t from, uint64_t to) { return static_cast<double>(less_or_zero(to, from)); }

uint64_t as_count(double value) { return static_cast<uint64_t>(std::min(value, 1e18)); }

}  // namespace

bool Trend::add(const Rise& rise) {
  const bool is_new_step =
      rise.frees != latest_.frees || rise.unix_us >= latest_.unix_us + kShortestStepMicroseconds;
  latest_ = {rise, latest_.steps + (is_new_step ? 1 : 0)};
  if (is_new_step && std::has_single_bit(latest_.steps)) {
    early_ = middle_;
    middle_ = late_;
    late_ = latest_;
  }
  return is_steady();
}

bool Trend::is_steady() const {
  const double growth = distance(middle_.bytes, latest_.bytes);
  if (latest_.steps < kFewestSteps || latest_.bytes < early_.bytes + kLeastGrowth) return false;
  // A cache finds more and more of what it is asked for, so it grows less and less often.
  const double pace = growth / distance(middle_.clock, latest_.clock);
  const double earlier_pace = distance(early_.bytes, middle_.bytes) / distance(early_.clock, middle_.clock);
  // One buffer that is made anew in each step, such as a grid's, may drift upwards without any fault.
  const bool piles_up = 4 * distance(middle_.count, latest_.count) >= distance(middle_.steps, latest_.steps);
  const bool swells =
      2 * growth >= static_cast<double>(middle_.bytes) && 20 * growth >= static_cast<double>(latest_.demand);
  return 2 * pace >= earlier_pace && (piles_up || swells);
}

GrowthBlock Trend::describe(const DeviceDemand& device) const {
  const double steps = distance(middle_.steps, latest_.steps);
  const double growth = distance(middle_.bytes, latest_.bytes);
  const double seconds = std::max(distance(middle_.unix_us, latest_.unix_us), 1.0) / 1e6;
  const double ticks = distance(middle_.clock, latest_.clock);
  const auto missed = static_cast<double>(std::max(kStepsMissed, latest_.steps / kStepsMissed));
  const bool has_clock = ticks > 1.5 * distance(middle_.count, latest_.count);
  const double patience =
      2 * missed * seconds / steps + (has_clock ? kGraceSeconds : kGraceSecondsWithoutClock);

  // Other sites may be growing too. It is a step's peak that fails, unless that peak is long past.
  const double all_growth = std::max(growth, distance(middle_.demand, latest_.demand));
  const uint64_t top = device.peak_clock.get() >= middle_.clock ? device.peak_bytes.get() : latest_.demand;
  const uint64_t room = device.room_bytes.get();
  const double seconds_left = distance(top + device.gap_bytes.get(), room) * seconds / all_growth;

  const uint64_t now = latest_.unix_us / 1000;
  return {.steps = latest_.steps,
          .bytes = latest_.bytes,
          .bytes_per_step = as_count(growth / steps),
          .bytes_per_second = as_count(growth / seconds),
          .unix_ms = now,
          .full_at_unix_ms = room > 0 ? now + as_count(1000 * seconds_left) : 0,
          .lapses_at_clock = latest_.clock + as_count(missed * ticks / steps),
          .lapses_at_unix_ms = now + as_count(1000 * patience)};
}

}  // namespace vramguard::record
