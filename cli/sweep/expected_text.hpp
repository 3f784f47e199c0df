#pragma once

#include <map>
#include <optional>

#include "cli/sweep/expected_line.hpp"
#include "cli/sweep/pattern.hpp"

namespace vramguard::cli {

/// What two clean runs' texts agree on: standard output, or one file. Times are left out, and what differs
/// between the two: some parts of a line, the order of the lines, or how many lines there are of one shape.
class ExpectedText {
 public:
  /// Each is quoted, or is `nothing`.
  struct Difference {
    std::string found;
    std::string expected;
  };

  /// The first `bytes_before_work` of `second` were written before the first allocation.
  ExpectedText(std::string_view first, std::string_view second, std::vector<Pattern> ignored,
               size_t bytes_before_work = 0);

  /// Null if the text is as expected.
  std::optional<Difference> difference(std::string_view text) const;

  /// Null if the two agree on everything; otherwise what differs, and what is left out for it.
  const std::optional<std::string>& variation() const { return variation_; }

  /// Lines that could show a wrong result of the work on the device.
  size_t lines_compared() const { return lines_compared_; }

 private:
  /// Of the lines of a shape that one clean run has more of, those at each end on which the two agree. A run
  /// may stop short of the first, as one with fewer lines of progress does, but must end with the last.
  struct Ends {
    std::vector<ExpectedLine> first;
    std::vector<ExpectedLine> last;
  };
  using LinesByShape = std::map<std::string, std::vector<Line>>;

  std::vector<Line> lines_of(std::string_view text) const;
  LinesByShape take_uneven(std::vector<Line>& lines) const;
  std::string describe_what_is_left_out() const;

  std::vector<Pattern> ignored_;
  std::map<std::string, Ends> uneven_;  // By shape.
  bool order_varies_ = false;
  std::vector<ExpectedLine> lines_;  // All the others.
  size_t lines_compared_ = 0;
  std::optional<std::string> variation_;
};

}  // namespace vramguard::cli
