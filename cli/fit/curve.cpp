#include "cli/fit/curve.hpp"

#include <algorithm>
#include <cmath>

namespace vramguard::cli {
namespace {

constexpr double kHighestPower = 4;

// A slope must rise by more than this to be a bend. A program may round its size by a few units, which
// matters to the slope of its smallest runs.
constexpr double kLeastBend = 1.02;
constexpr double kUnitsOfRounding = 10;

double slope_between(Curve::Point from, Curve::Point to, double power = 1) {
  return (to.bytes - from.bytes) / (std::pow(to.size, power) - std::pow(from.size, power));
}

/// The power of the size in which three points lie on a line.
double power_through(Curve::Point first, Curve::Point second, Curve::Point third) {
  double low = 1;
  double high = kHighestPower;
  for (int turn = 0; turn < 50; ++turn) {
    const double power = (low + high) / 2;
    (slope_between(second, third, power) > slope_between(first, second, power) ? low : high) = power;
  }
  return low;
}

}  // namespace

Curve::Curve(std::span<const Point> points) : last_size_(points.back().size) {
  const Point last = points.back();
  const Point before = points.size() > 1 ? points[points.size() - 2] : Point{};
  const double slope = std::max(0.0, slope_between(before, last));
  // With two points, a bend shows only if there is little that is fixed.
  const Point first = points.size() > 2 ? points.front() : Point{};
  const double earlier_slope = points.size() > 1 ? slope_between(first, before) : 0;
  const double least_bend = kLeastBend + (points.size() > 2 ? kUnitsOfRounding / before.size : 0);
  // What was level at first has met a least size, and is not bending.
  if (earlier_slope <= 0 || slope <= least_bend * earlier_slope) {
    slope_ = slope;
    return;
  }
  const double power = power_through(first, before, last);
  if (power > 2 || points.size() == 2) {
    power_ = power;
    scale_ = slope_between(before, last, power);
    return;
  }
  // Less than a square is most often a line and a square together, as in attention.
  scale_ = (slope - earlier_slope) / (last.size - first.size);
  slope_ = slope - scale_ * (before.size + last.size);
}

double Curve::gain_at(double size) const {
  const double bend = scale_ > 0 ? scale_ * (std::pow(size, power_) - std::pow(last_size_, power_)) : 0;
  return slope_ * (size - last_size_) + bend;
}

}  // namespace vramguard::cli
