#include "cli/fit/breakdown.hpp"

#include <cmath>

namespace vramguard::cli {
namespace {

/// What would be left of a site at a number of zero, by the two smallest runs.
double fixed_part(std::span<const Measurement* const> runs, uint64_t site) {
  const double first = runs[0]->own_peak_of(site);
  if (runs.size() == 1) return first;
  const double slope =
      (runs[1]->own_peak_of(site) - first) / static_cast<double>(runs[1]->number() - runs[0]->number());
  return std::clamp(first - slope * static_cast<double>(runs[0]->number()), 0.0, first);
}

}  // namespace

Breakdown::Breakdown(std::span<const Measurement* const> runs) : is_split(runs.size() > 1) {
  const Measurement& last = *runs.back();
  const Measurement* smaller = nullptr;
  for (const Measurement* run : runs) {
    if (is_split && 3 * run->number() <= 2 * last.number()) smaller = run;
  }
  double growing_in_smaller = 0;
  for (const auto& [id, holding] : last.holdings) {
    if (holding.at_peak == 0) continue;
    const double weight = holding.at_peak / holding.own_peak;
    const double fixed = std::min(holding.at_peak, weight * fixed_part(runs, id));
    for (Share* share : {&all, &by_holder[holding.holder], &by_line[holding.line]}) {
      share->fixed += fixed;
      share->growing += holding.at_peak - fixed;
    }
    if (smaller != nullptr) growing_in_smaller += std::max(0.0, weight * smaller->own_peak_of(id) - fixed);
  }
  if (smaller == nullptr || growing_in_smaller < 1 || all.growing < 1) return;
  power = std::log(all.growing / growing_in_smaller) /
          std::log(static_cast<double>(last.number()) / static_cast<double>(smaller->number()));
}

}  // namespace vramguard::cli
