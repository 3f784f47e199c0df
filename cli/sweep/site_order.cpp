#include "cli/sweep/site_order.hpp"

#include <algorithm>

namespace vramguard::cli {
namespace {

double distance_between(const std::vector<size_t>& one, const std::vector<size_t>& other) {
  const auto shared = static_cast<size_t>(
      std::ranges::count_if(one, [&](size_t frame) { return std::ranges::binary_search(other, frame); }));
  const size_t all = one.size() + other.size() - shared;
  return all == 0 ? 0 : static_cast<double>(all - shared) / static_cast<double>(all);
}

}  // namespace

MostDifferentFirst::MostDifferentFirst(const std::vector<SweptSite>& sites) {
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

size_t MostDifferentFirst::next() {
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

}  // namespace vramguard::cli
