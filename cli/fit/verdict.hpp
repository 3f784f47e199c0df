// Whether a run failed for lack of device memory, or for another reason.
#pragma once

#include <array>
#include <set>

#include "cli/runner/trial.hpp"

namespace vramguard::cli {

enum class FitVerdict : uint8_t { completed, out_of_memory, failed, hung };
inline constexpr std::array<std::string_view, 4> kFitVerdictNames{"completed", "out-of-memory", "failed",
                                                                  "hung"};

/// Judges the runs of one command. A refusal alone proves nothing, since frameworks recover from them, so it
/// remembers those that the command has got over.
class Judge {
 public:
  struct Finding {
    FitVerdict verdict = FitVerdict::completed;
    std::string ending;                    ///< `exit status 1`.
    const record::Run* refused = nullptr;  ///< The process whose refusal ended the run, if one did.
  };

  /// A command that `preallocates` runs out inside its own pool, which only its words show.
  Finding judge(const Trial& trial, bool preallocates);

 private:
  std::set<uint64_t> harmless_sites_;
};

}  // namespace vramguard::cli
