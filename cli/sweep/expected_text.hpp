#pragma once

#include <optional>
#include <set>

#include "cli/sweep/line.hpp"
#include "cli/sweep/pattern.hpp"

namespace vramguard::cli {

/// What two clean runs' texts agree on: standard output, or one file. Only what differs between them is left
/// out, which may be some parts of a line, the order of the lines, or how many lines there are of one shape.
class ExpectedText {
 public:
  /// Each is quoted, or is `nothing`.
  struct Difference {
    std::string found;
    std::string expected;
  };

  ExpectedText(std::string_view first, std::string_view second, std::vector<Pattern> ignored);

  /// Null if the text is as expected.
  std::optional<Difference> difference(std::string_view text) const;

  /// Null if the two agree on everything; otherwise what differs, and what is left out for it.
  const std::optional<std::string>& variation() const { return variation_; }

  /// Lines that could show a wrong result: they are not blank, and if they vary, a number in them does not.
  size_t lines_compared() const;

 private:
  struct ExpectedLine {
    bool matches(const Line& line) const;
    bool could_show_a_result() const;

    std::string text;
    std::vector<bool> varies = {};  // For each part. Empty if the line must be the same to the byte.
    // If the clean runs' lines differ in their number of parts: how many are compared at each end.
    std::optional<std::pair<size_t, size_t>> ends = {};
  };

  static ExpectedLine compare(const Line& first, const Line& second);

  std::vector<Line> lines_of(std::string_view text) const;
  void mask_times(const std::vector<Line>& lines);
  std::string describe_what_is_left_out() const;

  std::vector<Pattern> ignored_;
  std::set<std::string> uncounted_shapes_;  // The clean runs have different numbers of such lines.
  bool order_varies_ = false;
  std::vector<ExpectedLine> lines_;
  std::optional<std::string> variation_;
};

}  // namespace vramguard::cli
