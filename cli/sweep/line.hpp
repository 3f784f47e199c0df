#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vramguard::cli {

/// A line of a program's output, in the parts that can vary on their own: `x=-1.5e-3 in 1 s 20 ms` has `x`,
/// `=`, `-1.5e-3`, `in` and `1 s 20 ms`. Blanks belong to no part, except inside a duration.
struct Line {
  explicit Line(std::string_view text);

  /// A time, or a number that reads like a rate, a timestamp, or a timing without its unit.
  bool may_depend_on_time(size_t part) const;

  /// Its parts without those that have a digit. Lines from one `print` have the same shape.
  std::string shape() const;

  /// Its parts without the times.
  std::string without_times() const;

  /// In quotes, and cut if it is long.
  std::string quoted() const;

  std::string_view text;  ///< With its line end, if it has one.
  std::vector<std::string_view> parts;
};

inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Whether the part starts as a number does.
bool is_number(std::string_view part);

/// Null unless the part is a decimal number, which may have a unit.
std::optional<double> value_of(std::string_view part);

/// As `12:30:05`.
bool is_clock_time(std::string_view part);

/// As `0.3 s` or `1m 2s`.
bool is_duration(std::string_view part);

}  // namespace vramguard::cli
