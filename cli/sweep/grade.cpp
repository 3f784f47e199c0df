#include "cli/sweep/grade.hpp"

#include <sys/wait.h>

#include <algorithm>

namespace vramguard::cli {
namespace {

/// A shell reports its child's signal as 128 plus the number.
bool crashed(int wait_status) {
  static constexpr std::array kSignals{SIGINT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGSEGV};
  return WIFSIGNALED(wait_status) || std::ranges::count(kSignals, WEXITSTATUS(wait_status) - 128) > 0;
}

Grade judge(const Trial& trial, const Expected& expected) {
  if (trial.ending.timed_out) return {Outcome::hung, trial.how_it_ended()};
  bool was_injected = false;
  for (const record::Run& run : trial.records) {
    was_injected = was_injected || run.header.injected.value > 0;
    if (const uint64_t error = run.header.context_error.value) {
      return {Outcome::context_lost, "CUDA error " + std::to_string(error) + ", and " + trial.how_it_ended()};
    }
  }
  if (trial.spoke_of_lost_context)
    return {Outcome::context_lost, "an illegal memory access, and " + trial.how_it_ended()};
  if (crashed(trial.ending.wait_status)) return {Outcome::crashed, trial.how_it_ended()};
  const auto death = expected.unexpected_death(trial);
  if (const auto crash = death ? describe(*death) : trial.recorded_crash())
    return {Outcome::crashed, *crash + ", and the run ended with " + trial.how_it_ended()};
  if (!was_injected)
    return {Outcome::not_reached,
            "this run made no allocation there, and ended with " + trial.how_it_ended()};
  if (!trial.succeeded()) return {Outcome::clean_error, trial.how_it_ended()};
  const auto difference = expected.difference(trial);
  return difference ? Grade{Outcome::wrong_result, *difference} : Grade{Outcome::completed, ""};
}

}  // namespace

Grade grade(const Trial& trial, const Expected& expected) {
  Grade grade = judge(trial, expected);
  grade.last_errors = trial.last_errors;
  grade.duration = trial.ending.duration;
  return grade;
}

}  // namespace vramguard::cli
