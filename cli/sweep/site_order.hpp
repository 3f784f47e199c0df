#pragma once

#include <algorithm>
#include <set>

#include "cli/render/sweep.hpp"

namespace vramguard::cli {

/// Hands out sites so that each is the least like all before it, for a sweep that may have no time for all.
/// One in a native or a library that has not been tried comes first, then one on an untried line of the
/// user's, then the one whose stack shares the least with any that was tried.
class MostDifferentFirst {
 public:
  explicit MostDifferentFirst(const std::vector<SweptSite>& sites) {
    std::map<std::string, size_t> numbers;
    const auto number_of = [&](const std::string& text) {
      return numbers.emplace(text, numbers.size()).first->second;
    };
    for (const SweptSite& site : sites) {
      const SiteView& view = site.view;
      std::set<size_t> frames;
      for (const std::string& frame : view.stack) frames.insert(number_of(frame));
      left_.push_back({left_.size(), number_of(view.native.empty() ? view.library : view.native),
                       number_of(view.line), std::vector<size_t>(frames.begin(), frames.end())});
    }
  }

  /// An index into the sites. Some must be left.
  size_t next() {
    const auto best = std::ranges::max_element(left_, {}, [&](const Candidate& one) {
      return std::tuple(!tried_owners_.contains(one.owner), !tried_lines_.contains(one.line), one.distance);
    });
    const Candidate chosen = std::move(*best);
    left_.erase(best);
    tried_owners_.insert(chosen.owner);
    tried_lines_.insert(chosen.line);
    for (Candidate& other : left_)
      other.distance = std::min(other.distance, distance_between(other.frames, chosen.frames));
    return chosen.index;
  }

 private:
  static double distance_between(const std::vector<size_t>& one, const std::vector<size_t>& other) {
    const auto shared = static_cast<size_t>(
        std::ranges::count_if(one, [&](size_t frame) { return std::ranges::binary_search(other, frame); }));
    const size_t all = one.size() + other.size() - shared;
    return all == 0 ? 0 : static_cast<double>(all - shared) / static_cast<double>(all);
  }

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
