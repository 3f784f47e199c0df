#pragma once

#include "cli/sweep/expected_text.hpp"
#include "cli/sweep/result_files.hpp"

namespace vramguard::cli {

/// What the user wants compared.
struct Comparison {
  std::vector<std::string> paths;  ///< Files and folders, beside standard output.
  std::vector<Pattern> ignored;
  bool is_off = false;  ///< Only how each run ends is graded.
};

/// What two clean runs agree on.
class Expected {
 public:
  /// An error names a path that the user asked for and that cannot be compared.
  static Result<Expected> from(const Trial& first, const Trial& second, const Comparison& comparison);

  /// Null if they agree on everything; otherwise what differs, and what that means for the sweep.
  const std::optional<std::string>& variation() const { return variation_; }

  /// Null if the output and the files are as expected.
  std::optional<std::string> difference(const Trial& trial) const;

  /// A crash that the clean runs do not have too. Some programs try things out in a child that may die.
  std::optional<Death> unexpected_death(const Trial& trial) const;

  size_t lines_compared() const { return output_ ? output_->lines_compared() : 0; }
  std::vector<std::string> files_compared() const;

 private:
  void add_file(const std::string& path, const std::string& first, const std::string& second,
                const Comparison& comparison);
  void add_variation(const std::string& text);

  std::optional<ExpectedText> output_;
  std::map<std::string, ExpectedText> text_files_;
  Files binary_files_;
  std::vector<Death> deaths_;
  std::optional<std::string> variation_;
};

}  // namespace vramguard::cli
