#include <charconv>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/launch.hpp"
#include "cli/render/fit.hpp"
#include "common/format.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

constexpr int kNothingFits = 3;
constexpr size_t kLargestFlagValue = 1'000'000'000'000'000;
constexpr size_t kNotGiven = SIZE_MAX;

struct FitRequest {
  explicit FitRequest(Flags flags)
      : launch(flags, {"--limit", "--spill", "--loan", "--floor", "--log", "--log-file", "--sim",
                       "--no-guard", "--no-check"}) {}

  Launch launch;
  FitOptions options{.least = kNotGiven, .step = kNotGiven};
  bool json = false;
};

Result<double> parse_percentage(std::string_view text) {
  text = trim(text);
  double percent = -1;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), percent);
  const std::string_view unit = trim({end, text.end()});
  const bool is_valid = error == std::errc() && percent >= 0 && percent <= 100;
  if (is_valid && (unit == "%" || (unit.empty() && percent == 0))) return percent / 100;
  return Error{"expected a percentage from 0% to 100%, such as 2%"};
}

Result<void> check_keep(const std::string& folder) {
  std::error_code error;
  if (folder.empty()) return {};
  std::filesystem::create_directories(folder, error);
  if (error) return Error{formatted("--keep '{}': {}", printable(folder), error.message())};
  if (!std::filesystem::is_empty(folder, error))
    return Error{formatted("--keep '{}': expected a new or empty folder", printable(folder))};
  return check_writable("--keep", folder + "/run-1");
}

/// Fills in the defaults too.
Result<void> check_range(FitOptions& options, const CommandPattern& command) {
  const bool has_range = options.least != kNotGiven || options.most != 0 || options.step != kNotGiven;
  if (has_range && !command.takes_number())
    return Error{"--min, --max and --step need a {} in the command, where the number goes"};
  if (options.estimates_only && command.takes_number())
    return Error{"--estimate is for a command without {}; the largest number is always one that ran"};
  if (options.least == kNotGiven) options.least = 1;
  if (options.step == kNotGiven) options.step = 1;
  if (options.most == 0) return {};
  if (options.least > options.most)
    return Error{formatted("--min {} is above --max {}", options.least, options.most)};
  if (round_up(std::max<size_t>(options.least, 1), options.step) <= options.most) return {};
  return Error{
      formatted("no multiple of --step {} lies from {} to {}", options.step, options.least, options.most)};
}

Result<void> check_request(FitRequest& request, const CommandPattern& command) {
  if (auto result = check_range(request.options, command); result.failed()) return result;
  if (auto result = request.launch.apply_settings(); result.failed()) return result;
  if (!environment_value("VRAMGUARD_FAIL_AT").empty())
    return Error{"VRAMGUARD_FAIL_AT would make a run that fits look too large; unset it"};
  return check_keep(request.options.keep);
}

int find_and_show(const FitRequest& request, const CommandPattern& command, const Words& typed) {
  FitRuns runs(command, request.options);
  const Answer answer =
      command.takes_number() ? find_largest(runs, request.options) : find_need(runs, request.options);
  if (answer.best == nullptr && answer.refused == nullptr && answer.trouble == nullptr) {
    return fail(
        {"the command allocates no device memory, or the shim did not reach it (does it clear "
         "LD_PRELOAD?)"});
  }
  const FitView view{command, typed, runs, answer};
  if (request.json) print_json(fit_as_json(view));
  (request.json ? std::cerr : std::cout) << fit_as_text(view);
  if (answer.trouble != nullptr) return fail({describe_trouble(view, *answer.trouble)});
  return answer.best != nullptr ? 0 : kNothingFits;
}

int fit(FitRequest& request, const Words& typed) {
  const auto command = CommandPattern::parse(typed);
  if (!command) return fail(command.error(), kUsageError);
  if (const auto result = check_request(request, *command); result.failed())
    return fail(result.error(), kUsageError);
  for (const std::string& name : command->inherited())
    say("the number goes in the variable " + printable(name));
  try {
    if (const auto preloaded = Launch::preload(); preloaded.failed()) return fail(preloaded.error());
    return find_and_show(request, *command, typed);
  } catch (const Interrupted& stop) {
    std::cerr << '\n';  // The line of the run that was under way.
    return stop.pass_on();
  }
}

}  // namespace

Action declare_fit(Flags flags) {
  auto request = std::make_shared<FitRequest>(flags);
  FitOptions& options = request->options;
  flags.add({"--min", "N"}, options.least, 0, kLargestFlagValue,
            "The smallest number to try, and the first (1)");
  flags.add({"--max", "N"}, options.most, 1, kLargestFlagValue, "The largest number to try (none)");
  flags.add({"--step", "N"}, options.step, 1, kLargestFlagValue, "Try only multiples of N (1)");
  const auto parse_into = [](auto& value, auto parse) {
    return [&value, parse](const std::string& text) -> Result<void> {
      const auto parsed = parse(text);
      if (!parsed) return Error{"'" + printable(text) + "': " + parsed.error().message};
      value = *parsed;
      return {};
    };
  };
  flags.add_repeatable({"--margin", "SIZE"}, parse_into(options.margin, parse_size),
                       "Leave this much of the room free, or add it to the need, as in 1GiB or 10% (none)");
  flags.add_repeatable({"--within", "PERCENT"}, parse_into(options.tolerance, parse_percentage),
                       "How near the answer must be; 0 finds it exactly, with more runs (5%)");
  flags.add_switch("--estimate", options.estimates_only, "Without {}: estimate the need from one run");
  flags.add_seconds(
      "--timeout", [&options](double seconds) { options.timeout = Seconds(seconds); },
      "Time until a run counts as hung (none for the first; then 30 s, plus ten times what is expected)");
  flags.add({"--keep", "DIR"}, options.keep, "Keep each run's output and records in this new folder");
  for (const auto& [flag, why] : {std::pair("--report", "--keep keeps each run's records"),
                                  {"--fail-at", "it would make a run that fits look too large"}}) {
    const std::string refusal = formatted("Not for fit: {}", why);
    flags.add_repeatable({flag, "..."}, [refusal](const std::string&) { return Error{refusal}; }, refusal);
  }
  flags.add_switch("--json", request->json, "Print JSON; the text goes to standard error");
  return [request](const Words& program) { return fit(*request, program); };
}

}  // namespace vramguard::cli
