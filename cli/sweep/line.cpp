#include "cli/sweep/line.hpp"

#include <algorithm>
#include <array>

#include "common/text.hpp"

namespace vramguard::cli {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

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
  if (text[at] == ':')
    return is_digit(before) && is_digit(letter(at + 2)) && !is_digit(letter(at + 3)) &&
           (letter(at - 3) == ':' || letter(at + 3) != '.');
  const bool is_exponent = (before == 'e' || before == 'E') && is_digit(letter(at - 2));
  return (text[at] == '-' || text[at] == '+') && (is_exponent || !is_in_word(before));
}

bool is_unit_of_time(std::string_view word) {
  static constexpr std::array<std::string_view, 9> kUnits{"s",   "ms",   "us",      "µs", "ns",
                                                          "sec", "secs", "seconds", "min"};
  return std::ranges::count(kUnits, word) > 0;
}

}  // namespace

Line::Line(std::string_view text) : text(text) {
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    while (end < text.size() && (is_in_word(text[end]) || is_in_number(text, end))) ++end;
    end = std::max(end, start + 1);
    if (const auto part = trim(text.substr(start, end - start)); !part.empty()) parts.push_back(part);
  }
}

bool Line::is_number(size_t part) const {
  const std::string_view word = parts[part];
  return is_digit(word.front()) || (word.size() > 1 && (word.front() == '-' || word.front() == '+'));
}

bool Line::is_clock_time(size_t part) const {
  return parts[part].size() > 1 && parts[part].find(':') != std::string_view::npos;
}

bool Line::is_time(size_t part) const {
  if (is_clock_time(part)) return true;
  const std::string_view unit = parts[part].substr(parts[part].find_last_of(kDigits) + 1);
  return is_number(part) && is_unit_of_time(unit.empty() && part + 1 < parts.size() ? parts[part + 1] : unit);
}

std::string Line::shape() const {
  std::string shape;
  for (const std::string_view part : parts)
    shape.append(part.find_first_of(kDigits) == std::string_view::npos ? part : "0").append(" ");
  return shape;
}

std::string Line::without_times() const {
  std::string rest;
  for (size_t part = 0; part < parts.size(); ++part)
    rest.append(is_time(part) ? "" : parts[part]).append(" ");
  return rest;
}

std::string Line::quoted() const {
  constexpr size_t kLongest = 200;
  return "'" + printable(text.substr(0, std::min(text.find('\n'), kLongest))) + "'";
}

}  // namespace vramguard::cli
