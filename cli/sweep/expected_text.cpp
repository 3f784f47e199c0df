#include "cli/sweep/expected_text.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "common/format.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

template <class Lines>
std::string quote(const Lines& lines, size_t index) {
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

/// Warp prints one for each module, with a time, and with other words once the module is in its cache.
bool is_warps_module_load(std::string_view line) {
  return line.starts_with("Module ") && line.find(" load on device '") != std::string_view::npos;
}

/// Where each line starts that no allocation can have changed: an early one, or one of Warp's greeting.
std::set<const char*> lines_before_work(const std::vector<Line>& lines, const char* start_of_work) {
  std::set<const char*> starts;
  bool is_greeting = false;
  for (const Line& line : lines) {
    is_greeting = (is_greeting && line.text.starts_with("   ")) ||
                  (line.text.starts_with("Warp ") && line.text.ends_with(" initialized:\n"));
    if (is_greeting || line.text.data() + line.text.size() <= start_of_work) starts.insert(line.text.data());
  }
  return starts;
}

bool agree_on_a_result(const Line& one, const Line& other) {
  return ExpectedLine(one, other).could_show_a_result() || one.without_times() == other.without_times();
}

std::optional<ExpectedText::Difference> first_difference(std::span<const ExpectedLine> expected,
                                                         std::span<const Line> lines) {
  size_t at = 0;
  while (at < std::min(lines.size(), expected.size()) && expected[at].matches(lines[at])) ++at;
  if (at == lines.size() && at == expected.size()) return std::nullopt;
  return ExpectedText::Difference{quote(lines, at), quote(expected, at)};
}

}  // namespace

ExpectedText::ExpectedText(std::string_view first, std::string_view second, std::vector<Pattern> ignored,
                           size_t bytes_before_work)
    : ignored_(std::move(ignored)) {
  std::vector<Line> others = lines_of(first);
  std::vector<Line> lines = lines_of(second);
  const auto at = static_cast<size_t>(std::ranges::mismatch(others, lines, {}, &Line::text, &Line::text).in1 -
                                      others.begin());
  const bool agree = at == others.size() && at == lines.size();
  const std::string example = quote(others, at) + " and then " + quote(lines, at);

  const auto early = lines_before_work(lines, second.data() + std::min(bytes_before_work, second.size()));
  const auto expect = [&](std::vector<ExpectedLine>& list, const Line& other, const Line& line) {
    if (list.emplace_back(other, line).could_show_a_result() && !early.contains(line.text.data()))
      ++lines_compared_;
  };
  if (others.size() != lines.size()) {
    for (const std::string& shape : shapes_of_unequal_count(others, lines)) uneven_[shape] = {};
  }
  LinesByShape uneven_others = take_uneven(others);
  for (const auto& [shape, own] : take_uneven(lines)) {
    const std::vector<Line>& other = uneven_others[shape];
    const auto [other_rest, own_rest] = std::ranges::mismatch(other, own, agree_on_a_result);
    const auto last = std::mismatch(other.rbegin(), std::reverse_iterator(other_rest), own.rbegin(),
                                    std::reverse_iterator(own_rest), agree_on_a_result);
    for (auto one = other.begin(), two = own.begin(); two != own_rest;)
      expect(uneven_[shape].first, *one++, *two++);
    for (auto one = last.first.base(), two = last.second.base(); two != own.end();)
      expect(uneven_[shape].last, *one++, *two++);
  }

  order_varies_ = !agree && count_agreeing(sorted(others), sorted(lines)) > count_agreeing(others, lines);
  if (order_varies_) {
    others = sorted(others);
    lines = sorted(lines);
  }
  for (size_t i = 0; i < lines.size(); ++i) expect(lines_, others[i], lines[i]);
  if (!agree) variation_ = example + ". " + describe_what_is_left_out();
}

std::string ExpectedText::describe_what_is_left_out() const {
  std::string text = "Left out of the comparison:";
  const char* separator = "";
  const auto add = [&](const std::string& what) { text += std::exchange(separator, ";") + (" " + what); };
  const auto varying = std::ranges::count_if(lines_, &ExpectedLine::varies);
  if (varying > 0) add(formatted("the parts that vary in {} of {} lines", varying, lines_.size()));
  if (!uneven_.empty()) add("the lines that differ, of a kind that one run has more of");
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
    if (!is_warps_module_load(bare)) lines.push_back(std::move(line));
  }
  return lines;
}

ExpectedText::LinesByShape ExpectedText::take_uneven(std::vector<Line>& lines) const {
  LinesByShape taken;
  if (uneven_.empty()) return taken;
  for (Line& line : std::exchange(lines, {})) {
    const std::string shape = line.shape();
    (uneven_.contains(shape) ? taken[shape] : lines).push_back(std::move(line));
  }
  return taken;
}

std::optional<ExpectedText::Difference> ExpectedText::difference(std::string_view text) const {
  std::vector<Line> lines = lines_of(text);
  LinesByShape uneven = take_uneven(lines);
  if (order_varies_) lines = sorted(lines);
  if (auto found = first_difference(lines_, lines)) return found;
  for (const auto& [shape, ends] : uneven_) {
    const std::span<const Line> own = uneven[shape];
    const size_t last = std::min(ends.last.size(), own.size());
    const size_t first = std::min(ends.first.size(), own.size() - last);
    if (auto found = first_difference(ends.last, own.last(last))) return found;
    if (auto found = first_difference(std::span(ends.first).first(first), own.first(first))) return found;
  }
  return std::nullopt;
}

}  // namespace vramguard::cli
