#pragma once

#include <span>
#include <vector>

#include "planner/mpm/sample.hpp"

namespace vramguard::mpm {

/// What a prediction rests on.
enum class Basis : uint8_t { standard, measured, extrapolated };
inline constexpr std::array<std::string_view, 3> kBasisNames{"default", "measured", "extrapolated"};
constexpr std::string_view name_of(Basis basis) { return kBasisNames.at(static_cast<size_t>(basis)); }

/// Predicts the memory that a scene needs in one mode from its number of particles. The prediction never
/// falls as that number grows.
///
/// The need is a fixed part, a part that grows with the material's surface, and one that grows with its
/// volume. Such a curve lies under the line through any two smaller sizes, so that line is used to
/// extrapolate.
class Curve {
 public:
  /// Takes those of `samples` that are of `mode`. Without any, the need is `standard_rate` bytes for each
  /// particle.
  Curve(std::span<const Sample> samples, Mode mode, uint64_t standard_rate);

  /// Includes the overhead of a pool or of the graphs' reserve. Saturates instead of overflowing.
  uint64_t predict(uint64_t particles) const;
  Basis basis(uint64_t particles) const;

  /// The most that was measured at this size or a smaller one. Zero if nothing was.
  uint64_t at_least(uint64_t particles) const;

  uint64_t particles_that_fit(uint64_t bytes) const;

  /// An upper bound on the fixed part, which the default rates leave out.
  uint64_t most_fixed_bytes() const { return most_fixed_; }

 private:
  struct Point {
    uint64_t particles;
    uint64_t bytes;
  };
  using Points = std::vector<Point>;

  Points::const_iterator first_above(uint64_t particles) const;
  long double extend(Points::const_iterator from, uint64_t particles) const;

  Points points_;  // Ascending in both particles and bytes.
  uint64_t standard_rate_;
  uint64_t most_fixed_;
};

}  // namespace vramguard::mpm
