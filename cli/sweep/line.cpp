#include "cli/sweep/line.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>

#include "common/text.hpp"

namespace vramguard::cli {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool is_in_word(char letter) {
  const auto code = static_cast<unsigned char>(letter);
  return std::isalnum(code) != 0 || letter == '_' || code >= 0x80;
}

/// Whether the mark at `at` is in a number: its sign, its point, its exponent's sign, or a clock's colon.
bool is_in_number(std::string_view text, size_t at) {
  const auto letter = [&](size_t index) { return index < text.size() ? text[index] : ' '; };
  if (!is_digit(letter(at + 1))) return false;
  const char before = letter(at - 1);
  if (text[at] == '.') return is_digit(before);
  if (text[at] == ':') {
    const bool has_minutes = letter(at + 1) < '6' && is_digit(letter(at + 2)) && !is_digit(letter(at + 3));
    const bool has_hour =
        is_digit(letter(at - 2)) && !is_digit(letter(at - 3)) && text.substr(at - 2, 2) < "24";
    const bool has_seconds = letter(at - 3) == ':' || (letter(at + 3) == ':' && is_digit(letter(at + 4)));
    return is_digit(before) && has_minutes && (has_seconds || (has_hour && letter(at + 3) != '.'));
  }
  const bool is_exponent = (before == 'e' || before == 'E') && is_digit(letter(at - 2));
  return (text[at] == '-' || text[at] == '+') && (is_exponent || !is_in_word(before));
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

bool is_unit_of_time(std::string_view word) {
  return is_among(
      word, {"s", "ms", "us", "µs", "ns", "sec", "secs", "second", "seconds", "min", "minute", "minutes"});
}

std::string_view unit_of(std::string_view part) { return trim(part.substr(part.find_last_of(kDigits) + 1)); }

/// Whether `part` goes on with a duration that `before` may have begun. Alone, `3m` may be a length.
bool continues_duration(std::string_view before, std::string_view part) {
  if (!is_number(before)) return false;
  if (unit_of(before).empty()) return is_unit_of_time(part);
  return is_duration(part) && (is_duration(before) || is_among(unit_of(before), {"h", "m"}));
}

/// As `min` is in `max 7 min 3`, and `s` in `t=7 s=3`. `rest` follows the word.
bool is_label(std::string_view word, std::string_view rest) {
  return rest.starts_with('=') || (word == "min" && rest.find_first_of("0123456789-:(") == 0);
}

/// In seconds, or thousandths of them and so on, since 1970.
bool is_timestamp(double value) {
  const auto now = static_cast<double>(std::time(nullptr));
  return std::ranges::any_of(std::array{1.0, 1e3, 1e6, 1e9},
                             [&](double scale) { return std::abs((value / scale) - now) < now / 1000; });
}

}  // namespace

Line::Line(std::string_view text) : text(text) {
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    while (end < text.size() && (is_in_word(text[end]) || is_in_number(text, end))) ++end;
    end = std::max(end, start + 1);
    std::string_view part = trim(text.substr(start, end - start));
    if (part.empty()) continue;
    const bool may_merge = !is_label(part, trim(text.substr(end)));
    for (; may_merge && !parts.empty() && continues_duration(parts.back(), part); parts.pop_back())
      part = {parts.back().begin(), part.end()};
    parts.push_back(part);
  }
}

bool is_number(std::string_view part) {
  return is_digit(part.front()) || (part.size() > 1 && (part.front() == '-' || part.front() == '+'));
}

std::optional<double> value_of(std::string_view part) {
  if (!is_number(part)) return std::nullopt;
  double value = 0;
  const auto [end, error] = std::from_chars(part.begin() + (part.front() == '+' ? 1 : 0), part.end(), value);
  return error == std::errc{} && std::none_of(end, part.end(), is_digit) ? std::optional(value)
                                                                         : std::nullopt;
}

bool is_clock_time(std::string_view part) {
  return part.size() > 1 && part.find(':') != std::string_view::npos;
}

bool is_duration(std::string_view part) { return is_number(part) && is_unit_of_time(unit_of(part)); }

bool Line::may_depend_on_time(size_t part) const {
  const auto word = [&](size_t index) { return index < parts.size() ? lowercase(parts[index]) : ""; };
  size_t label = part - 1;  // Past the start, `word` gives nothing.
  while (is_among(word(label), {":", "=", "\"", "'", ","})) --label;
  const std::string name = word(label);
  const bool is_named_so = name.find("time") != std::string::npos || name.ends_with("per_second") ||
                           is_clock_time(name) || is_among(name, {"took", "elapsed", "duration", "fps"});
  const size_t slash = part + (word(part + 1) == "/" ? 1 : 2);
  const bool is_rate = word(part + 1) == "fps" || (word(slash) == "/" && is_unit_of_time(word(slash + 1)));
  return is_named_so || is_rate || is_duration(parts[part]) ||
         is_timestamp(value_of(parts[part]).value_or(0));
}

std::string Line::shape() const {
  std::string shape;
  for (const std::string_view part : parts)
    shape.append(part.find_first_of(kDigits) == std::string_view::npos ? part : "0").append(" ");
  return shape;
}

std::string Line::without_times() const {
  std::string rest;
  for (const std::string_view part : parts)
    rest.append(is_duration(part) || is_clock_time(part) ? "" : part).append(" ");
  return rest;
}

std::string Line::quoted() const {
  constexpr size_t kLongest = 200;
  return "'" + printable(text.substr(0, std::min(text.find('\n'), kLongest))) + "'";
}

}  // namespace vramguard::cli
