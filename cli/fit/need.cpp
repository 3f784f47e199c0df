// The search for the smallest limit within which a command completes. It counts in MiB.
#include "cli/fit/answer.hpp"
#include "cli/fit/bracket.hpp"
#include "common/settings.hpp"

namespace vramguard::cli {
namespace {

uint64_t in_mib(uint64_t bytes) { return round_up(bytes, kMiB) / kMiB; }

/// Even after a flush, some of PyTorch's cache lies idle between its tensors.
uint64_t estimate_need(const Measurement& run) {
  return run.need + run.gaps + std::min(run.idle_cache, run.tensors / 20);
}

const Measurement& run_to_the_end(FitRuns& runs) {
  const std::string_view given = environment_value("VRAMGUARD_SPILL");
  const bool may_spill = given.empty() || load_settings(environ).settings.spill;
  const Measurement& first = runs.run({.spill = "off"});
  if (first.verdict != FitVerdict::out_of_memory || !may_spill) return first;
  return runs.run({.spill = std::string(given.empty() ? "on" : given)});
}

void confirm_need(FitRuns& runs, const FitOptions& options, Answer& answer) {
  const Measurement& first = *answer.unconstrained;
  runs.look_for_preallocation(first);
  const bool is_blind = runs.preallocation().has_value();
  Bracket bracket(options.tolerance);
  bracket.note(in_mib(first.room), false);
  answer.needed_bytes = first.room;
  // With the whole room as its limit, the first run would be the same again.
  const uint64_t guess = std::min(in_mib(estimate_need(first)), in_mib(first.room) - 1);
  while (!bracket.is_closed()) {
    const uint64_t mib = is_blind ? bracket.middle() : bracket.aim(guess);
    const Measurement& run = runs.run({.limit = mib * kMiB, .spill = "off"});
    // Only the size of the pool has changed, whatever the program calls its failure.
    const bool pool_was_too_small = is_blind && run.verdict == FitVerdict::failed;
    if (run.went_wrong() && !pool_was_too_small) {
      answer.trouble = &run;
      return;
    }
    bracket.note(mib, !run.completed(), less_or_zero(guess, 1));
    (run.completed() ? answer.best : answer.refused) = &run;
    if (run.completed()) answer.needed_bytes = mib * kMiB;
  }
  answer.is_confirmed = true;
}

}  // namespace

Answer find_need(FitRuns& runs, const FitOptions& options) {
  const Measurement& first = run_to_the_end(runs);
  if (first.went_wrong()) return {.trouble = &first};
  if (!first.completed()) return {.refused = &first};
  if (first.processes == 0) return {};

  Answer answer{.best = &first, .unconstrained = &first};
  answer.needed_bytes = in_mib(estimate_need(first)) * kMiB;
  if (first.conditions.spills()) {
    answer.refused = &runs.all().front();
    answer.needed_bytes = std::max(answer.needed_bytes, in_mib(answer.refused->room + 1) * kMiB);
  } else if (!options.estimates_only && first.room > 0) {
    confirm_need(runs, options, answer);
  }
  if (options.margin) answer.needed_bytes += options.margin->of(answer.needed_bytes);
  return answer;
}

}  // namespace vramguard::cli
