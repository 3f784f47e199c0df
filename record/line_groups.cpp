#include "record/line_groups.hpp"

#include "common/format.hpp"
#include "common/sizes.hpp"

namespace vramguard {

constexpr size_t kLongestLine = 200;
constexpr size_t kLibraryLinesShown = 2;

void LineGroups::add(const std::string& line, const std::string& library_line, uint64_t bytes) {
  Group& group = groups_[line];
  group.bytes += bytes;
  if (!library_line.empty()) group.by_library_line[library_line] += bytes;
}

std::string LineGroups::describe(size_t most_rows) const {
  std::string text;
  size_t rows = 0;
  const size_t most_parts = most_rows == kAllRows ? kAllRows : kLibraryLinesShown;
  for (const auto& [line, group] : largest_first(groups_, [](const Group& one) { return one.bytes; })) {
    if (rows++ >= most_rows) break;
    text += formatted("\n  {:>10} at {}", format_size(group.bytes), shortened(line));
    const auto parts = largest_first(group.by_library_line);
    const size_t shown = std::min({parts.size(), most_parts, most_rows - rows});
    for (size_t i = 0; i < shown; ++i)
      text += formatted("\n      {:>10} via {}", format_size(parts[i].second), shortened(parts[i].first));
    if (shown > 0 && shown < parts.size()) text += formatted(" (and {} more)", parts.size() - shown);
    rows += shown;
  }
  return text;
}

std::string shortened(const std::string& line) {
  if (line.size() <= kLongestLine) return line;
  size_t start = line.size() - kLongestLine;
  while (start < line.size() && (line[start] & 0xc0) == 0x80) ++start;  // Not inside a letter of UTF-8.
  return "..." + line.substr(start);
}

}  // namespace vramguard
