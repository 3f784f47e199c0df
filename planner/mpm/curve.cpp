#include "planner/mpm/curve.hpp"

#include <algorithm>

#include "planner/free_memory.hpp"

namespace vramguard::mpm {
namespace {

/// Pools and graphs have gaps: for Newton's solver the driver reserves 20% to 30% more than is ever live at
/// once.
constexpr long double kSlack = 1.30L;

/// Bounds on the fixed part. Newton gives even the smallest reserved grid about 200 MiB of inner nodes.
constexpr uint64_t kMostFixedAsGraphs = 256 * kMiB;
constexpr uint64_t kMostFixedEagerly = 16 * kMiB;

uint64_t whole_bytes(long double bytes) {
  return bytes >= static_cast<long double>(UINT64_MAX) ? UINT64_MAX : static_cast<uint64_t>(bytes);
}

/// Written out, since the shim does not link libm.
long double cube_root_of_share(long double share) {
  long double root = 1;
  for (int i = 0; i < 128; ++i) root = (2 * root + share / (root * root)) / 3;
  return root;
}

}  // namespace

Curve::Curve(std::span<const Sample> samples, Mode mode, uint64_t standard_rate)
    : standard_rate_(standard_rate),
      most_fixed_(mode == Mode::graphs ? kMostFixedAsGraphs : kMostFixedEagerly) {
  for (const Sample& sample : samples) {
    if (sample.mode == mode) points_.push_back({sample.particles, sample.bytes});
  }
  std::ranges::sort(points_, {}, &Point::particles);
  uint64_t most = 0;
  for (Point& point : points_) point.bytes = most = std::max(most, point.bytes);
}

Curve::Points::const_iterator Curve::first_above(uint64_t particles) const {
  return std::ranges::upper_bound(points_, particles, {}, &Point::particles);
}

long double Curve::extend(Points::const_iterator from, uint64_t particles) const {
  long double slope = static_cast<long double>(from->bytes) / from->particles;
  // Two sizes that are close would give their noise as the slope.
  if (const auto near = first_above(from->particles / 3 * 2); near != points_.begin()) {
    const Point& smaller = *std::prev(near);
    const long double secant =
        static_cast<long double>(from->bytes - smaller.bytes) / (from->particles - smaller.particles);
    // Nothing grows more slowly than a surface. A flatter line means that the smaller run spread further.
    slope = std::max(
        secant, static_cast<long double>(less_or_zero(from->bytes, most_fixed_)) / from->particles * 2 / 3);
  } else if (from->bytes <= kMostFixedAsGraphs) {  // It may be all fixed part, and say nothing of the slope.
    slope = std::min<long double>(slope, standard_rate_);
  }
  return from->bytes + slope * (particles - from->particles);
}

uint64_t Curve::predict(uint64_t particles) const {
  if (points_.empty()) return whole_bytes(static_cast<long double>(standard_rate_) * particles);
  const auto above = first_above(particles);
  auto bytes = static_cast<long double>(UINT64_MAX);
  if (above != points_.begin()) bytes = extend(std::prev(above), particles);
  if (above != points_.end()) {
    const uint64_t fixed = std::min(above->bytes, most_fixed_);
    const long double side = cube_root_of_share(static_cast<long double>(particles) / above->particles);
    bytes = std::max<long double>(std::min(bytes, fixed + (above->bytes - fixed) * side * side),
                                  at_least(particles));
  }
  return in_reserve_steps(whole_bytes(bytes * kSlack));
}

Basis Curve::basis(uint64_t particles) const {
  if (points_.empty()) return Basis::standard;
  return std::ranges::count(points_, particles, &Point::particles) > 0 ? Basis::measured
                                                                       : Basis::extrapolated;
}

uint64_t Curve::at_least(uint64_t particles) const {
  const auto above = first_above(particles);
  return above != points_.begin() ? std::prev(above)->bytes : 0;
}

uint64_t Curve::particles_that_fit(uint64_t bytes) const {
  uint64_t fitting = 0;
  for (uint64_t step = uint64_t{1} << 62; step > 0; step /= 2) {
    const uint64_t need = predict(fitting + step);
    if (need <= bytes && need != UINT64_MAX) fitting += step;
  }
  return fitting;
}

}  // namespace vramguard::mpm
