#include "cli/sweep/expected_text.hpp"

#include <algorithm>
#include <map>

#include "common/format.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

std::string quote(const std::vector<Line>& lines, size_t index) {
  return index < lines.size() ? lines[index].quoted() : "nothing";
}

std::set<std::string> shapes_of_unequal_count(const std::vector<Line>& first,
                                              const std::vector<Line>& second) {
  std::map<std::string, int> balance;
  for (const Line& line : first) ++balance[line.shape()];
  for (const Line& line : second) --balance[line.shape()];
  std::set<std::string> shapes;
  for (const auto& [shape, excess] : balance) {
    if (excess != 0) shapes.insert(shape);
  }
  return shapes;
}

/// Into an order that does not depend on which process printed first.
std::vector<Line> sorted(const std::vector<Line>& lines) {
  std::multimap<std::pair<std::string, std::string>, const Line*> by_content;
  for (const Line& line : lines) by_content.emplace(std::pair(line.shape(), line.without_times()), &line);
  std::vector<Line> result;
  result.reserve(lines.size());
  for (const auto& [content, line] : by_content) result.push_back(*line);
  return result;
}

size_t count_agreeing(const std::vector<Line>& first, const std::vector<Line>& second) {
  size_t count = 0;
  for (size_t i = 0; i < first.size(); ++i)
    count += first[i].without_times() == second[i].without_times() ? 1 : 0;
  return count;
}

/// How many parts two lines share at their start, and how many more at their end.
std::pair<size_t, size_t> shared_ends(const Line& one, const Line& other) {
  const auto head =
      static_cast<size_t>(std::ranges::mismatch(one.parts, other.parts).in1 - one.parts.begin());
  const auto last =
      std::mismatch(one.parts.rbegin(), one.parts.rend(), other.parts.rbegin(), other.parts.rend());
  const auto tail = static_cast<size_t>(last.first - one.parts.rbegin());
  return {head, std::min(tail, std::min(one.parts.size(), other.parts.size()) - head)};
}

bool is_no_number(std::string_view part) {
  const std::string word = lowercase(part);
  return word == "nan" || word == "inf" || word == "infinity";
}

}  // namespace

ExpectedText::ExpectedLine ExpectedText::compare(const Line& first, const Line& second) {
  ExpectedLine expected{std::string(second.text)};
  if (first.text == second.text) return expected;
  const size_t size = second.parts.size();
  if (first.parts.size() != size) expected.ends = shared_ends(first, second);
  for (size_t part = 0; part < size; ++part) {
    expected.varies.push_back(expected.ends
                                  ? part >= expected.ends->first && part < size - expected.ends->second
                                  : first.parts[part] != second.parts[part] || second.is_clock_time(part));
  }
  return expected;
}

bool ExpectedText::ExpectedLine::matches(const Line& line) const {
  if (line.text == text) return true;
  if (varies.empty() && !ends) return false;
  const Line clean(text);
  if (ends) {
    const auto same_parts = [](auto one, auto other, size_t count) {
      return std::equal(one, one + static_cast<ptrdiff_t>(count), other);
    };
    return line.parts.size() >= ends->first + ends->second &&
           same_parts(clean.parts.begin(), line.parts.begin(), ends->first) &&
           same_parts(clean.parts.rbegin(), line.parts.rbegin(), ends->second);
  }
  if (line.parts.size() != clean.parts.size()) return false;
  for (size_t part = 0; part < varies.size(); ++part) {
    const bool is_lost = clean.is_number(part) && is_no_number(line.parts[part]);
    if (is_lost || (!varies[part] && line.parts[part] != clean.parts[part])) return false;
  }
  return true;
}

bool ExpectedText::ExpectedLine::could_show_a_result() const {
  const Line line(text);
  for (size_t part = 0; part < varies.size(); ++part) {
    if (!varies[part] && line.is_number(part)) return true;
  }
  return varies.empty() && !line.parts.empty();
}

ExpectedText::ExpectedText(std::string_view first, std::string_view second, std::vector<Pattern> ignored)
    : ignored_(std::move(ignored)) {
  std::vector<Line> others = lines_of(first);
  std::vector<Line> lines = lines_of(second);
  const auto at = static_cast<size_t>(std::ranges::mismatch(others, lines, {}, &Line::text, &Line::text).in1 -
                                      others.begin());
  const bool agree = at == others.size() && at == lines.size();
  const std::string example = quote(others, at) + " and then " + quote(lines, at);

  if (others.size() != lines.size()) uncounted_shapes_ = shapes_of_unequal_count(others, lines);
  if (!agree) {
    others = lines_of(first);
    lines = lines_of(second);
    order_varies_ = count_agreeing(sorted(others), sorted(lines)) > count_agreeing(others, lines);
  }
  if (order_varies_) {
    others = sorted(others);
    lines = sorted(lines);
  }
  for (size_t i = 0; i < lines.size(); ++i) lines_.push_back(compare(others[i], lines[i]));
  if (agree) return;
  mask_times(lines);
  variation_ = example + ". " + describe_what_is_left_out();
}

// Of many steps that print their time, some take as long in both clean runs by chance.
void ExpectedText::mask_times(const std::vector<Line>& lines) {
  std::map<std::string, std::set<size_t>> varying_times;  // Parts, by shape.
  for (size_t i = 0; i < lines.size(); ++i) {
    for (size_t part = 0; part < lines_[i].varies.size(); ++part) {
      if (lines_[i].varies[part] && lines[i].is_time(part)) varying_times[lines[i].shape()].insert(part);
    }
  }
  for (size_t i = 0; i < lines.size(); ++i) {
    for (const size_t part : varying_times[lines[i].shape()]) {
      lines_[i].varies.resize(lines[i].parts.size());
      lines_[i].varies[part] = true;
    }
  }
}

std::string ExpectedText::describe_what_is_left_out() const {
  std::string text = "Left out of the comparison:";
  const char* separator = "";
  const auto add = [&](const std::string& what) { text += std::exchange(separator, ";") + (" " + what); };
  const auto varying = std::ranges::count_if(
      lines_, [](const ExpectedLine& line) { return !line.varies.empty() || line.ends; });
  if (varying > 0) add(formatted("the parts that vary in {} of {} lines", varying, lines_.size()));
  if (!uncounted_shapes_.empty()) add("lines of a kind that one run has more of");
  if (order_varies_) add("the order of the lines");
  return text + ".";
}

std::vector<Line> ExpectedText::lines_of(std::string_view text) const {
  std::vector<Line> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    const std::string bare(text.substr(0, end));
    Line line(text.substr(0, end + 1));
    text.remove_prefix(line.text.size());
    if (std::ranges::any_of(ignored_, [&](const Pattern& pattern) { return pattern.is_in(bare); })) continue;
    if (uncounted_shapes_.empty() || !uncounted_shapes_.contains(line.shape()))
      lines.push_back(std::move(line));
  }
  return order_varies_ ? sorted(lines) : lines;
}

std::optional<ExpectedText::Difference> ExpectedText::difference(std::string_view text) const {
  const std::vector<Line> lines = lines_of(text);
  size_t at = 0;
  while (at < std::min(lines.size(), lines_.size()) && lines_[at].matches(lines[at])) ++at;
  if (at == lines.size() && at == lines_.size()) return std::nullopt;
  return Difference{quote(lines, at), at < lines_.size() ? Line(lines_[at].text).quoted() : "nothing"};
}

size_t ExpectedText::lines_compared() const {
  return static_cast<size_t>(std::ranges::count_if(lines_, &ExpectedLine::could_show_a_result));
}

}  // namespace vramguard::cli
