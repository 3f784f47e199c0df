#include "cli/fit/runs.hpp"

#include <iostream>

#include "cli/command.hpp"
#include "common/format.hpp"
#include "common/host_memory.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"
#include "record/naming.hpp"

namespace vramguard::cli {
namespace {

/// A smaller pool leaves room to see the rest grow. JAX's is looked at whatever its share.
constexpr double kLeastShareOfPool = 0.45;

std::string describe_conditions(const Conditions& conditions) {
  std::string text = conditions.number ? formatted(" with {}", *conditions.number) : "";
  if (conditions.limit) text += " within " + format_size(*conditions.limit);
  return conditions.spills() ? text + ", spilling" : text;
}

std::string describe_result(const Measurement& run) {
  if (run.went_wrong()) return (run.verdict == FitVerdict::hung ? "hung: " : "failed: ") + run.ending;
  return formatted(
      "{} in {:.1f} s",
      run.completed() ? "completed, with " + format_size(run.demand) + " in use," : "out of memory",
      run.duration.count());
}

}  // namespace

FitRuns::FitRuns(const CommandPattern& command, const FitOptions& options)
    : command_(command), options_(options) {
  const Settings settings = load_settings(environ).settings;
  const auto host = read_host_memory(settings.sysroot);
  const uint64_t ram = host ? host->total : 0;
  most_lent_ = settings.guard ? settings.loan.of(ram) : 0;
  if (host && settings.spill)
    room_on_host_ = std::min(settings.spill->of(ram), host->room(settings.host_floor, 0));
}

// A run may take as much longer as its number is larger, and spill slows it further.
std::optional<Seconds> FitRuns::timeout_for(const Conditions& conditions) const {
  if (options_.timeout) return options_.timeout;
  Seconds longest{};
  Seconds scaled{};
  for (const Measurement& run : all_) {
    if (!run.completed()) continue;
    longest = std::max(longest, run.duration);
    scaled = run.duration * static_cast<double>(conditions.number.value_or(1)) /
             static_cast<double>(run.conditions.number.value_or(1));
  }
  if (longest == Seconds()) return std::nullopt;
  return Seconds(30) + std::max(longest, scaled) * (conditions.spills() ? 100 : 10);
}

void FitRuns::keep(const Ending& ending) const {
  if (options_.keep.empty()) return;
  namespace fs = std::filesystem;
  const fs::path folder = fs::path(options_.keep) / formatted("run-{}", all_.size() + 1);
  std::error_code error;
  fs::create_directories(folder, error);
  for (const char* name : {"stdout", "stderr", "records"}) {
    if (!error) fs::copy(ending.folder / name, folder / name, fs::copy_options::recursive, error);
  }
  if (error) say(formatted("warning: cannot keep '{}': {}", printable(folder.string()), error.message()));
}

const Measurement& FitRuns::run(const Conditions& conditions) {
  const uint64_t number = conditions.number.value_or(0);
  Children::Variables variables = command_.variables(number);
  variables[record::kFitVariable] = "1";
  if (conditions.limit) variables["VRAMGUARD_LIMIT"] = formatted("{}B", *conditions.limit);
  if (conditions.spill) variables["VRAMGUARD_SPILL"] = *conditions.spill;

  std::cerr << formatted("Run {}{}: ", all_.size() + 1, describe_conditions(conditions)) << std::flush;
  children_.start(0, command_.program(number), variables, timeout_for(conditions));
  const Ending ending = children_.wait();
  keep(ending);
  const Trial trial(ending);
  const Measurement& run = all_.emplace_back(
      conditions, trial, judge_.judge(trial, preallocation_.has_value()), most_lent_, symbols_);
  std::cerr << describe_result(run) << '\n';
  return run;
}

void FitRuns::look_for_preallocation(const Measurement& completed) {
  const auto size_of = [](const auto& entry) {
    return entry.second.is_one_request ? entry.second.own_peak : 0;
  };
  const auto largest = std::ranges::max_element(completed.holdings, {}, size_of);
  if (completed.room == 0 || largest == completed.holdings.end()) return;
  const auto& [id, pool] = *largest;
  const double share = size_of(*largest) / static_cast<double>(completed.room);
  if (share < (pool.holder == kJax ? kLeastShareOfPool / 10 : kLeastShareOfPool)) return;

  Conditions smaller = completed.conditions;
  smaller.limit = completed.room - completed.room / 16;
  const Measurement& again = run(smaller);
  const auto same = again.holdings.find(id);
  if (same != again.holdings.end() && same->second.own_peak <= pool.own_peak * 31 / 32)
    preallocation_ = {pool, share};
}

}  // namespace vramguard::cli
