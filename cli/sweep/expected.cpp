#include "cli/sweep/expected.hpp"

#include "common/format.hpp"

#include <algorithm>

namespace vramguard::cli {
namespace {

bool is_at_or_in(const std::string& file, const std::string& path) {
  return file == path || file.starts_with(path.ends_with('/') ? path : path + "/");
}

size_t first_differing_byte(const std::string& one, const std::string& other) {
  return static_cast<size_t>(std::ranges::mismatch(one, other).in1 - one.begin());
}

}  // namespace

Result<Expected> Expected::from(const Trial& first, const Trial& second, const Comparison& comparison) {
  Expected expected;
  expected.deaths_ = second.deaths;
  if (comparison.is_off) return expected;

  const ExpectedText& output =
      expected.output_.emplace(first.output, second.output, comparison.ignored, second.output_before_work);
  if (const auto& variation = output.variation())
    expected.add_variation("two clean runs print different output: " + *variation);
  std::vector<std::string> written;
  for (const auto& [path, content] : second.files) {
    if (!first.files.contains(path)) continue;
    written.push_back(path);
    expected.add_file(path, first.files.at(path), content, comparison);
  }
  for (const std::string& path : comparison.paths) {
    const auto is_there = [&](const std::string& file) { return is_at_or_in(file, path); };
    if (std::ranges::any_of(expected.files_compared(), is_there)) continue;
    return Error{
        formatted("--compare '{}': {}", printable(path),
                  std::ranges::any_of(written, is_there)
                      ? "nothing there can be compared: it is blank, or two clean runs disagree on it"
                      : "the command does not write there in each clean run")};
  }
  return expected;
}

void Expected::add_file(const std::string& path, const std::string& first, const std::string& second,
                        const Comparison& comparison) {
  const std::string start = formatted("two clean runs write '{}' differently", printable(path));
  if (second.find('\0') == std::string::npos) {
    const auto entry = text_files_.try_emplace(path, first, second, comparison.ignored).first;
    if (const auto& variation = entry->second.variation()) add_variation(start + ": " + *variation);
  } else if (first == second) {
    binary_files_.emplace(path, second);
  } else {
    add_variation(start + ", and it is not text, so it is left out of the comparison.");
  }
}

void Expected::add_variation(const std::string& text) {
  variation_ = variation_ ? *variation_ + " Also, " + text : text;
}

std::vector<std::string> Expected::files_compared() const {
  std::vector<std::string> paths;
  for (const auto& [path, text] : text_files_) {
    if (text.lines_compared() > 0) paths.push_back(path);
  }
  for (const auto& [path, content] : binary_files_) paths.push_back(path);
  return paths;
}

std::optional<std::string> Expected::difference(const Trial& trial) const {
  if (const auto lines = output_ ? output_->difference(trial.output) : std::nullopt)
    return formatted("it printed {} where the clean run printed {}", lines->found, lines->expected);
  const auto not_written = [](const std::string& path) {
    return "it did not write '" + printable(path) + "'";
  };
  for (const auto& [path, text] : text_files_) {
    if (!trial.files.contains(path)) return not_written(path);
    if (const auto lines = text.difference(trial.files.at(path))) {
      return formatted("it wrote {} to '{}' where the clean run wrote {}", lines->found, printable(path),
                       lines->expected);
    }
  }
  for (const auto& [path, content] : binary_files_) {
    if (!trial.files.contains(path)) return not_written(path);
    if (const std::string& found = trial.files.at(path); found != content) {
      return formatted("its '{}' differs from the clean run's at offset {}", printable(path),
                       first_differing_byte(found, content));
    }
  }
  return std::nullopt;
}

std::optional<Death> Expected::unexpected_death(const Trial& trial) const {
  std::map<int, size_t> excused;  // By signal.
  for (const Death& death : deaths_) ++excused[death.signal];
  for (const Death& death : trial.deaths) {
    if (excused[death.signal]-- == 0) return death;
  }
  return std::nullopt;
}

}  // namespace vramguard::cli
