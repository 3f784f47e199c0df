#include "cli/fit/forecast.hpp"

namespace vramguard::cli {
namespace {

using Runs = std::span<const Measurement* const>;

/// The last, and up to two before it that are far enough apart for rounding not to matter.
std::vector<const Measurement*> well_spaced(Runs runs) {
  std::vector<const Measurement*> chosen{runs.back()};
  for (size_t i = runs.size() - 1; i-- > 0 && chosen.size() < 3;) {
    const bool is_only_other = i == 0 && chosen.size() == 1;
    if (is_only_other || 5 * runs[i]->number() <= 4 * chosen.front()->number())
      chosen.insert(chosen.begin(), runs[i]);
  }
  return chosen;
}

Curve curve_of(Runs runs, uint64_t site) {
  std::vector<Curve::Point> points;
  for (const Measurement* run : runs)
    points.push_back({static_cast<double>(run->number()), run->own_peak_of(site)});
  return Curve(points);
}

}  // namespace

Forecast::Forecast(Runs runs)
    : need_(static_cast<double>(runs.back()->need)),
      need_per_demand_(need_ / std::max(1.0, static_cast<double>(runs.back()->demand))) {
  const std::vector<const Measurement*> chosen = well_spaced(runs);
  for (const auto& [id, holding] : chosen.back()->holdings) {
    parts_.push_back({curve_of(chosen, id), holding.own_peak, holding.at_peak / holding.own_peak});
  }
}

double Forecast::expected(double number) const {
  double gain = 0;
  double largest_part = 0;
  for (const Part& part : parts_) {
    const double own_gain = part.curve.gain_at(number);
    gain += part.weight * own_gain;
    largest_part = std::max(largest_part, part.own_peak + own_gain);
  }
  return std::max(need_ + need_per_demand_ * gain, need_per_demand_ * largest_part);
}

double Forecast::at_most(double number) const {
  double bytes = need_;
  for (const Part& part : parts_) bytes += part.curve.gain_at(number);
  return bytes;
}

}  // namespace vramguard::cli
