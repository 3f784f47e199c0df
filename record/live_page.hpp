// What a guarded process shows to `vramguard top`.
//
// It is a file without a name, which the process keeps open and which `top` finds among its descriptors in
// /proc. So only the same user can read it, and it is gone when the process is, however that ends.
#pragma once

#include <cstddef>
#include <string_view>

#include "record/demand_format.hpp"
#include "record/tally.hpp"

namespace vramguard {

/// The layout of the page. It is a stored format, since `top` may be of another release.
struct LiveFigures {
  static constexpr std::array<char, 16> kMagic{"vramguard-live\n"};
  static constexpr uint32_t kVersion = 1;
  static constexpr std::string_view kName = "vramguard-live";
  static constexpr size_t kGrowingSites = 8;

  using Name = std::array<char, 208>;  ///< It ends with a zero byte.
  struct GrowingSite {
    record::GrowthBlock growth;
    Name holder;
    Name line;
    Name library_line;
  };

  std::array<char, 16> magic;  ///< This and the next two keep their places in every version.
  uint32_t version;
  uint32_t pid;  ///< As the process itself knows it. A forked child has the descriptor too.
  uint64_t rank;
  uint64_t simulated;
  record::Counter failures;
  record::Counter spilled_bytes;
  record::Counter moved_bytes;
  record::Limits limits;
  Tallies tallies;  ///< The side table keeps its own here, so showing them costs an allocation nothing.
  // The page of version 0.1.0 ends here. What it lacks is read as zeros.
  record::AllocationClock clock;
  std::array<GrowingSite, kGrowingSites> growing;
};

static_assert(offsetof(LiveFigures, clock) == 7232 && sizeof(LiveFigures) == 12880,
              "`top` may be of another release: add only at the end, or change kVersion");

/// Owns the mapping of the page. A forked child does not inherit it.
class LivePage : Immovable {
 public:
  /// Where the system has no memfd, the figures are kept in private memory, and `top` does not see them.
  LivePage(uint64_t rank, bool is_simulated, const record::Limits& limits);
  ~LivePage();

  LiveFigures& operator*() const { return *figures_; }
  LiveFigures* operator->() const { return figures_; }

 private:
  LiveFigures* figures_ = nullptr;
};

}  // namespace vramguard
