#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vramguard::cli {

/// A line of a program's output, in the parts that can vary on their own: `t=-1.5e-3 s` has `t`, `=`,
/// `-1.5e-3` and `s`. Blanks belong to no part.
struct Line {
  explicit Line(std::string_view text);

  bool is_number(size_t part) const;

  /// As `12:30:05`.
  bool is_clock_time(size_t part) const;

  /// A clock time, or a number with a unit of time in it or after it.
  bool is_time(size_t part) const;

  /// Its parts without those that have a digit. Lines from one `print` have the same shape.
  std::string shape() const;

  /// Its parts without the times.
  std::string without_times() const;

  /// In quotes, and cut if it is long.
  std::string quoted() const;

  std::string_view text;  ///< With its line end, if it has one.
  std::vector<std::string_view> parts;
};

}  // namespace vramguard::cli
