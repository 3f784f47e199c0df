#include "cli/fit/breakdown.hpp"

#include <cmath>

#include "common/function_ref.hpp"

namespace vramguard::cli {
namespace {

using Runs = std::span<const Measurement* const>;

/// What would be left of some bytes at a number of zero, by the two smallest runs.
double left_at_zero(Runs runs, FunctionRef<double(const Measurement&)> bytes_in) {
  const double first = bytes_in(*runs[0]);
  if (runs.size() == 1) return first;
  const double slope =
      (bytes_in(*runs[1]) - first) / static_cast<double>(runs[1]->number() - runs[0]->number());
  return std::clamp(first - slope * static_cast<double>(runs[0]->number()), 0.0, first);
}

/// A library may reach the same workspace by another path at another size, as cuBLAS does. So a site that the
/// smallest run lacks takes the place of those of its line that have gone since.
double fixed_part(Runs runs, uint64_t site, const Holding& holding) {
  const Measurement& first = *runs.front();
  const Measurement& last = *runs.back();
  if (first.holdings.contains(site))
    return left_at_zero(runs, [&](const Measurement& run) { return run.own_peak_of(site); });
  const auto in_changed_sites = [&](const Measurement& run) {
    double bytes = 0;
    for (const auto& [id, other] : run.holdings) {
      if (other.holder != holding.holder || other.line != holding.line) continue;
      if (!first.holdings.contains(id) || !last.holdings.contains(id)) bytes += other.own_peak;
    }
    return bytes;
  };
  return left_at_zero(runs, in_changed_sites) * holding.own_peak / in_changed_sites(last);
}

}  // namespace

Breakdown::Breakdown(Runs runs) : is_split(runs.size() > 1) {
  const Measurement& last = *runs.back();
  const Measurement* smaller = nullptr;
  for (const Measurement* run : runs) {
    if (is_split && 3 * run->number() <= 2 * last.number()) smaller = run;
  }
  double growing_in_smaller = 0;
  for (const auto& [id, holding] : last.holdings) {
    if (holding.at_peak == 0) continue;
    const double weight = holding.at_peak / holding.own_peak;
    const double fixed = std::min(holding.at_peak, weight * fixed_part(runs, id, holding));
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
