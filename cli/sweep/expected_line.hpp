#pragma once

#include "cli/sweep/line.hpp"

namespace vramguard::cli {

/// What two clean runs' versions of one line agree on.
class ExpectedLine {
 public:
  ExpectedLine(const Line& first, const Line& second);

  bool matches(const Line& line) const;

  /// Whether any part is left out, or is only compared roughly.
  bool varies() const { return !rules_.empty(); }

  /// It is neither blank nor a mere announcement, and if it varies, a number in it is compared.
  bool could_show_a_result() const;

  std::string quoted() const { return Line(text_).quoted(); }

 private:
  /// What may stand in the place of one part.
  struct Rule {
    enum class Type : uint8_t { same, near, any_part, any_parts };

    bool allows(std::string_view part) const;

    Type type;
    std::string text = {};
    double least = 0;  // These two are for `near`.
    double most = 0;
    std::vector<std::string> steady = {};  // For `any_part`: the named numbers in it that did not vary.
  };

  static Rule rule_for(std::string_view first, const Line& second, size_t part);

  std::string text_;
  std::vector<Rule> rules_;  // Empty if the line must be the same to the byte.
};

}  // namespace vramguard::cli
