// Text helpers that ignore the locale, which belongs to the host program.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vramguard {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);

/// The non-empty pieces of `text` between separators.
std::vector<std::string_view> split(std::string_view text, char separator);

/// A command line as /proc has it: words, empty ones too, each ended by a zero byte.
std::vector<std::string> split_words(const std::string& text);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Accepts digits and nothing else: no sign, prefix or space.
std::optional<uint64_t> parse_count(std::string_view text, int base = 10);
inline std::optional<uint64_t> parse_hex(std::string_view text) { return parse_count(text, 16); }

/// `1 site`, `2 sites`.
std::string count_of(uint64_t count, std::string_view noun);

std::string to_hex(uint64_t value, size_t least_digits = 1);

/// What follows the last slash.
std::string_view file_name(std::string_view path);

/// Writes each control character as `\x0a`, so that the text stays on its line and cannot control a terminal.
std::string printable(std::string_view text);

/// Quotes `word`, if need be, so that a POSIX shell reads it as one word.
std::string shell_quoted(std::string_view word);

/// The number after `key` in a file of `key number [unit]` lines.
std::optional<uint64_t> number_after(std::string_view content, std::string_view key);

/// How many insertions, deletions and replacements turn one string into the other.
size_t edit_distance(std::string_view from, std::string_view to);

/// The whole of a small file. Works on /proc and /sys, whose files report no size.
std::optional<std::string> read_file(const std::string& path);

}  // namespace vramguard
