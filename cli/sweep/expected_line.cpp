#include "cli/sweep/expected_line.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/text.hpp"

namespace vramguard::cli {
namespace {

/// Two values that differ by at most this share are taken for one result with noise.
constexpr double kMostNoise = 0.01;

/// A duration that agrees to this many digits does not do so by chance: it is computed, and not measured.
constexpr ptrdiff_t kDigitsOfAResult = 5;

using Pairs = std::vector<std::pair<size_t, size_t>>;

/// Which parts of two lines correspond, in order. Equal parts go first, and then numbers.
Pairs pair_parts(const Line& one, const Line& other) {
  constexpr size_t kLargestTable = 1 << 22;
  const size_t rows = one.parts.size();
  const size_t columns = other.parts.size();
  Pairs pairs;
  for (size_t part = 0; rows == columns && part < rows; ++part) pairs.emplace_back(part, part);
  if (rows == columns || rows * columns > kLargestTable) return pairs;

  const auto likeness = [&](size_t i, size_t j) {
    return one.parts[i] == other.parts[j] ? 2 : int{is_number(one.parts[i]) && is_number(other.parts[j])};
  };
  std::vector best(rows + 1, std::vector(columns + 1, 0));  // For the parts from there on.
  for (size_t i = rows; i-- > 0;) {
    for (size_t j = columns; j-- > 0;)
      best[i][j] = std::max({best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + likeness(i, j)});
  }
  for (size_t i = 0, j = 0; i < rows && j < columns;) {
    if (likeness(i, j) > 0 && best[i][j] == best[i + 1][j + 1] + likeness(i, j)) {
      pairs.emplace_back(i++, j++);
    } else {
      ++(best[i][j] == best[i + 1][j] ? i : j);
    }
  }
  return pairs;
}

bool may_agree_by_chance(std::string_view part) {
  if (!is_duration(part)) return is_clock_time(part);
  const std::string_view digits = part.substr(std::min(part.find_first_not_of("0."), part.size()));
  return std::ranges::count_if(digits, is_digit) < kDigitsOfAResult;
}

bool is_not_finite(std::string_view part) {
  const std::string word = lowercase(part);
  return word == "nan" || word == "inf" || word == "infinity";
}

/// The numbers with a name in a word such as `run_9001_sum_42`: `run_9001` and `sum_42`.
/// Words are not split at `_` in general, since the random names of temporary files hold it too.
std::vector<std::string> named_numbers(std::string_view word) {
  const auto fields = split(word, '_');
  std::vector<std::string> found;
  for (size_t at = 1; at < fields.size(); ++at) {
    const std::string_view name = fields[at - 1];
    const std::string_view number = fields[at];
    if (!name.empty() && !is_number(name) && !number.empty() && value_of(number) &&
        !may_agree_by_chance(number))
      found.push_back(std::string(name).append("_").append(number));
  }
  return found;
}

/// Those of `numbers` that `word` holds too.
std::vector<std::string> found_in(std::string_view word, std::vector<std::string> numbers) {
  const auto own = named_numbers(word);
  std::erase_if(numbers, [&](const std::string& number) { return std::ranges::count(own, number) == 0; });
  return numbers;
}

/// As `Starting the solver` or `done`, which say no more than the exit status does.
bool is_announcement(const Line& line) {
  static constexpr std::array kWords{"start",        "starting", "started",  "running",  "loading",
                                     "initializing", "done",     "finished", "complete", "completed"};
  return std::ranges::none_of(line.text, is_digit) &&
         line.text.find_first_of(":=") == std::string_view::npos &&
         std::ranges::count(kWords, lowercase(line.parts.front())) > 0;
}

}  // namespace

ExpectedLine::Rule ExpectedLine::rule_for(std::string_view first, const Line& second, size_t part) {
  const std::string text(second.parts[part]);
  if (first == text) return {may_agree_by_chance(text) ? Rule::Type::any_part : Rule::Type::same, text};
  const auto before = value_of(first);
  const auto value = value_of(text);
  if (!before || !value)
    return {.type = Rule::Type::any_part, .text = text, .steady = found_in(first, named_numbers(text))};
  if (second.may_depend_on_time(part)) return {Rule::Type::any_part, text};
  const double size = std::abs(*value);
  const double noise = std::abs(*value - *before);
  if (size == 0 || noise > kMostNoise * size) return {Rule::Type::any_part, text};
  // Two samples say little about the spread, so the margin is wide.
  const double margin = std::clamp(100 * noise, size / 10'000, size / 2);
  const bool may_be_a_counter = *value > *before && std::ranges::all_of(text, is_digit);  // As a pid is.
  return {Rule::Type::near, text, *value - margin, may_be_a_counter ? HUGE_VAL : *value + margin};
}

ExpectedLine::ExpectedLine(const Line& first, const Line& second) : text_(second.text) {
  if (first.text == second.text && std::ranges::none_of(second.parts, may_agree_by_chance)) return;
  std::pair<size_t, size_t> next;
  for (const auto& pair : pair_parts(first, second)) {
    if (pair != next) rules_.push_back({Rule::Type::any_parts});
    rules_.push_back(rule_for(first.parts[pair.first], second, pair.second));
    next = {pair.first + 1, pair.second + 1};
  }
  if (rules_.empty() || next != std::pair(first.parts.size(), second.parts.size()))
    rules_.push_back({Rule::Type::any_parts});
}

bool ExpectedLine::Rule::allows(std::string_view part) const {
  if (type == Type::same) return part == text;
  if (type == Type::any_part)
    return (!is_number(text) || !is_not_finite(part)) && found_in(part, steady) == steady;
  const auto value = value_of(part);
  return value && *value >= least && *value <= most;
}

// As a shell matches a pattern: after a mismatch, the latest `any_parts` takes one more part.
bool ExpectedLine::matches(const Line& line) const {
  if (line.text == text_ || rules_.empty()) return line.text == text_;
  std::optional<std::pair<size_t, size_t>> resume;
  for (size_t rule = 0, part = 0; rule < rules_.size() || part < line.parts.size();) {
    if (rule < rules_.size() && rules_[rule].type == Rule::Type::any_parts) {
      resume = {++rule, part};
    } else if (rule < rules_.size() && part < line.parts.size() && rules_[rule].allows(line.parts[part])) {
      ++rule;
      ++part;
    } else if (resume && resume->second < line.parts.size()) {
      rule = resume->first;
      part = ++resume->second;
    } else {
      return false;
    }
  }
  return true;
}

bool ExpectedLine::could_show_a_result() const {
  if (const Line line(text_); rules_.empty()) return !line.parts.empty() && !is_announcement(line);
  return std::ranges::any_of(rules_, [](const Rule& rule) {
    return rule.type == Rule::Type::near ? rule.most != HUGE_VAL
                                         : rule.type == Rule::Type::same && is_number(rule.text);
  });
}

}  // namespace vramguard::cli
