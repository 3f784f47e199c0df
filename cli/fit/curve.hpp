#pragma once

#include <span>

namespace vramguard::cli {

/// How some amount of memory goes on beyond the sizes at which it was measured. It never falls.
class Curve {
 public:
  struct Point {
    double size;
    double bytes;
  };

  /// Takes one to three points, in order of size. Through one it is proportional. It bends upwards only where
  /// the points show that, and is otherwise the line through the last two.
  explicit Curve(std::span<const Point> points);

  /// What it gains from the last point to `size`.
  double gain_at(double size) const;

 private:
  double last_size_;
  // The curve is a constant, plus `slope_ * size`, plus `scale_ * size ^ power_`.
  double slope_ = 0;
  double scale_ = 0;
  double power_ = 2;
};

}  // namespace vramguard::cli
