#include "common/durations.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "common/text.hpp"

namespace vramguard {

Result<Seconds> parse_duration(std::string_view text) {
  struct Unit {
    std::string_view names;
    double seconds;
  };
  static constexpr std::array<Unit, 4> kUnits{{{"ms msec", 0.001},
                                               {"s sec secs second seconds", 1},
                                               {"m min mins minute minutes", 60},
                                               {"h hr hrs hour hours", 3600}}};
  text = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string name = end == text.end() ? "s" : lowercase(trim({end, text.end()}));
  for (const Unit& unit : kUnits) {
    const double seconds = number * unit.seconds;
    const bool is_named = std::ranges::count(split(unit.names, ' '), name) > 0;
    if (is_named && error == std::errc() && std::isfinite(seconds) && seconds >= 0) return Seconds(seconds);
  }
  return Error{"expected a duration such as 30, 30s, 1.5min, 500ms or 2h"};
}

}  // namespace vramguard
