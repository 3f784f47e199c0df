#include "common/text.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <numeric>

#include "common/descriptor.hpp"

namespace vramguard {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

std::string lowercase(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::vector<std::string> split_words(const std::string& text) {
  std::vector<std::string> words;
  for (size_t start = 0; start < text.size(); start += words.back().size() + 1)
    words.emplace_back(text.c_str() + start);
  return words;
}

std::optional<uint64_t> parse_count(std::string_view text, int base) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count, base);
  return error == std::errc() && end == text.end() ? std::optional(count) : std::nullopt;
}

std::string count_of(uint64_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::string to_hex(uint64_t value, size_t least_digits) {
  std::string digits;
  for (; value != 0 || digits.size() < least_digits; value /= 16)
    digits.insert(0, 1, "0123456789abcdef"[value % 16]);
  return digits;
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    result += code < 0x20 || code == 0x7f ? "\\x" + to_hex(code, 2) : std::string(1, letter);
  }
  return result;
}

std::string shell_quoted(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string_view::npos) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

std::optional<uint64_t> number_after(std::string_view content, std::string_view key) {
  for (const std::string_view line : split(content, '\n')) {
    if (line.substr(0, line.find_first_of(" \t")) != key) continue;
    const std::string_view rest = trim(line.substr(key.size()));
    return parse_count(rest.substr(0, rest.find(' ')));
  }
  return std::nullopt;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::optional<std::string> read_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) return std::nullopt;
  std::string content;
  std::array<char, 4096> block{};
  ssize_t got = 0;
  while ((got = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()))) > 0) {
    content.append(block.data(), static_cast<size_t>(got));
  }
  if (got < 0) return std::nullopt;
  return content;
}

}  // namespace vramguard
