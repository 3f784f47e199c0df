#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace vramguard {

/// Memory added up by the user's line, and under each by the line of the library that it called.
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

/// A very long line loses its start, which is a folder.
std::string shortened(const std::string& line);

}  // namespace vramguard
