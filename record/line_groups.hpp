#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace vramguard {

/// The entries of a map from names to bytes, or to whatever `bytes_of` turns into bytes. Equal ones keep
/// their order.
template <class Value, class BytesOf = std::identity>
auto largest_first(const std::map<std::string, Value>& map, BytesOf bytes_of = {}) {
  std::vector<std::pair<std::string, Value>> sorted(map.begin(), map.end());
  std::ranges::stable_sort(sorted, std::greater{}, [&](const auto& entry) { return bytes_of(entry.second); });
  return sorted;
}

/// Adds up memory by the user's source line, and under each such line by the library line that it called.
class LineGroups {
 public:
  static constexpr size_t kAllRows = SIZE_MAX;

  /// `library_line` may be empty.
  void add(const std::string& line, const std::string& library_line, uint64_t bytes);

  /// The largest first, in at most `most_rows` rows, each after a line break. With `kAllRows` every line of a
  /// library is there, and otherwise the largest two under each of the user's:
  ///
  ///        3 GiB at sim.py:12 in main
  ///             2 GiB via newton/_src/sim/builder.py:90 in finalize
  std::string describe(size_t most_rows) const;

 private:
  struct Group {
    uint64_t bytes = 0;
    std::map<std::string, uint64_t> by_library_line;
  };

  std::map<std::string, Group> groups_;
};

/// Cuts the start, which is a folder, off a very long source line.
std::string shortened(const std::string& line);

}  // namespace vramguard
