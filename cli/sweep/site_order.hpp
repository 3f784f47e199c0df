#pragma once

#include <set>

#include "cli/render/sweep.hpp"

namespace vramguard::cli {

/// Hands out sites so that each is the least like all before it, for a sweep that may have no time for all.
/// One in a native or a library that has not been tried comes first, then one on an untried line of the
/// user's, then the one whose stack shares the least with any that was tried.
class MostDifferentFirst {
 public:
  explicit MostDifferentFirst(const std::vector<SweptSite>& sites);

  /// An index into the sites. Some must be left.
  size_t next();

 private:
  struct Candidate {
    size_t index;
    size_t owner;  // Texts go by numbers, which are quick to compare.
    size_t line;
    std::vector<size_t> frames;  // Sorted.
    double distance = 1;         // From the nearest that was tried: the share of frames that only one has.
  };

  std::vector<Candidate> left_;
  std::set<size_t> tried_owners_;
  std::set<size_t> tried_lines_;
};

}  // namespace vramguard::cli
