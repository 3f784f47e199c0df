#include "cli/fit/verdict.hpp"

#include <algorithm>
#include <span>

#include "common/text.hpp"

namespace vramguard::cli {
namespace {

// In lower case. These can only be about device memory, and may come with no refusal from the driver: from a
// framework's own pool or cap, or from the MPM plan.
constexpr auto kSurePhrases = std::to_array<std::string_view>(
    {"resource_exhausted: out of memory", "resourceexhaustederror: ", "cuda out of memory",
     "memory.outofmemoryerror: ", "mpmmemoryerror: "});

// These count only beside other evidence.
constexpr auto kLoosePhrases = std::to_array<std::string_view>(
    {"out of memory", "out_of_memory", "outofmemory", "failed to allocate", "resource_exhausted",
     "nativememoryerror", "sparsememoryerror", "capacityerror"});

/// Our own report is left out: it is printed for a refusal that the program got over, too.
bool ends_by_saying(const Trial& trial, std::span<const std::string_view> phrases) {
  const std::string errors = lowercase(trial.last_errors);
  return std::ranges::any_of(split(errors, '\n'), [&](std::string_view line) {
    return !trim(line).starts_with("vramguard: ") &&
           std::ranges::any_of(phrases, [&](std::string_view phrase) { return contains(line, phrase); });
  });
}

bool ended_at_refusal(const record::Run& run) {
  return run.latest_failure() != nullptr && run.demand.failure_clock.value == run.demand.clock.now();
}

/// A crash or a lost context that the exit status hides. Empty if there was none.
std::string hidden_trouble(const Trial& trial) {
  if (const auto crash = trial.recorded_crash()) return *crash;
  const bool is_lost = std::ranges::any_of(
      trial.records, [](const record::Run& run) { return run.header.context_error.value != 0; });
  return is_lost || trial.spoke_of_lost_context ? "a lost CUDA context" : "";
}

}  // namespace

Judge::Finding Judge::judge(const Trial& trial, bool preallocates) {
  Finding finding{FitVerdict::completed, trial.how_it_ended()};
  if (trial.ending.timed_out) return {FitVerdict::hung, finding.ending};
  const std::string trouble = hidden_trouble(trial);
  if (trial.succeeded() && trouble.empty()) {
    for (const record::Run& run : trial.records) {
      if (ended_at_refusal(run)) harmless_sites_.insert(run.latest_failure()->site);
    }
    return finding;
  }
  if (trial.succeeded()) finding.ending = trouble;

  const bool complains = ends_by_saying(trial, kLoosePhrases);
  for (const record::Run& run : trial.records) {
    const record::Failure* failure = run.latest_failure();
    if (failure == nullptr) continue;
    const bool is_fatal = ended_at_refusal(run) && !harmless_sites_.contains(failure->site);
    if (is_fatal || complains || run.header.context_error.value != 0) finding.refused = &run;
  }
  const bool ran_out =
      finding.refused != nullptr || ends_by_saying(trial, kSurePhrases) || (preallocates && complains);
  finding.verdict = ran_out ? FitVerdict::out_of_memory : FitVerdict::failed;
  return finding;
}

}  // namespace vramguard::cli
