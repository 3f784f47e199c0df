#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/launch.hpp"
#include "cli/output_kinds.hpp"
#include "cli/sweep/sweeper.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

struct Request {
  explicit Request(Flags flags) : launch(flags) {}

  Launch launch;
  SweepOptions options;
  std::string junit;
  bool json = false;
};

Flags::Take add_to(std::vector<Pattern>& patterns) {
  return [&patterns](const std::string& text) -> Result<void> {
    const auto pattern = Pattern::compile(text);
    if (!pattern) return Error{"'" + text + "': " + pattern.error().message};
    patterns.push_back(*pattern);
    return {};
  };
}

void print_list(const Sweep& sweep, bool as_json) {
  Json sites = Json::array();
  for (const SweptSite& site : sweep.sites) {
    if (!as_json) std::cout << site.view.title() << '\n';
    sites.push_back(site.view.json());
  }
  if (as_json) print_json({{"format", 1}, {"sites", sites}});
}

Result<void> write_junit(const Sweep& sweep, const std::string& path) {
  if (path.empty()) return {};
  OutputFile file(path, kJunitOutput);
  file.write(sweep_as_junit(sweep));
  return file.finish();
}

int conclude(const Sweep& sweep, const Request& request) {
  const auto written = write_junit(sweep, request.junit);  // First, in case nobody reads what we print.
  if (request.json) print_json(sweep_as_json(sweep));
  (request.json ? std::cerr : std::cout) << sweep_as_text(sweep);
  std::vector<std::string> errors = sweep.errors;
  if (sweep.count(Outcome::not_reached) > 0) {
    errors.emplace_back(
        "some sites were not reached again, so they are untested: the command's allocations differ from run "
        "to run");
  }
  if (written.failed()) errors.push_back(written.error().message);
  for (const std::string& error : errors) say(error);
  return sweep.bad_count() > 0 || !errors.empty() ? 1 : 0;
}

Result<void> check_junit(const std::string& path) {
  const Settings settings = load_settings(environ).settings;
  for (const auto& [flag, other] :
       {std::pair("--report", settings.report), {"--log-file", settings.log_file}}) {
    if (is_same_path(path, other))
      return Error{"--junit and " + (flag + (" both name '" + printable(path) + "'"))};
  }
  if (auto result = check_replaceable("--junit", path, kJunitOutput); result.failed()) return result;
  return check_writable("--junit", path);
}

Result<void> check(const Request& request) {
  if (auto result = request.launch.apply_settings(); result.failed()) return result;
  if (!environment_value("VRAMGUARD_FAIL_AT").empty()) {
    return Error{
        "a sweep chooses what fails, so it takes no --fail-at or VRAMGUARD_FAIL_AT; --filter picks sites"};
  }
  return request.junit.empty() ? Result<void>() : check_junit(request.junit);
}

int sweep(Request& request, const Words& program) {
  if (const auto result = check(request); result.failed()) return fail(result.error(), kUsageError);
  if (request.options.jobs > 1 && !request.options.comparison.paths.empty()) {
    say("warning: --jobs is ignored, since runs at once would write over each other's files for --compare");
    request.options.jobs = 1;
  }
  try {
    if (const auto watched = preload_death_watch(); watched.failed()) return fail(watched.error());
    if (const auto preloaded = Launch::preload(); preloaded.failed()) return fail(preloaded.error());
    const Result<Sweep> result = run_sweep(program, request.options);
    if (!result) return fail(result.error());
    if (!request.options.lists_only) return conclude(*result, request);
    print_list(*result, request.json);
    return 0;
  } catch (const Interrupted& stop) {
    return stop.pass_on();
  }
}

}  // namespace

Action declare_sweep(Flags flags) {
  auto request = std::make_shared<Request>(flags);
  SweepOptions& options = request->options;
  flags.add({"-j,--jobs", "N"}, options.jobs, 1, 1024,
            "Runs at once, up to 1024; the device must have room for them all (1)");
  flags.add_seconds(
      "--timeout", [&options](double seconds) { options.timeout = Seconds(seconds); },
      "Time until a run counts as hung (30 s, plus ten clean runs' time)");
  flags.add_seconds(
      "--budget", [&options](double seconds) { options.budget = Seconds(seconds); },
      "Take about this long: try the most different sites first, and say which were left out (no limit)");
  flags.add_repeatable({"--filter", "REGEX"}, add_to(options.filters),
                       "Only sites whose name, library, native or stack matches");
  const auto add_path = [&options](const std::string& path) -> Result<void> {
    options.comparison.paths.push_back(path);
    return {};
  };
  flags.add_repeatable(
      {"--compare", "FILE"}, add_path,
      "Compare this file that the command writes, or those in this folder, as well as what it prints");
  flags.add_repeatable({"--ignore", "REGEX"}, add_to(options.comparison.ignored),
                       "Leave matching lines out of the comparison");
  flags.add_switch("--outcomes-only", options.comparison.is_off,
                   "Compare nothing, and grade only how each run ends");
  flags.add_switch("--stay-full", options.stays_full, "Every allocation after the chosen one fails too");
  flags.add_switch("--list", options.lists_only, "Only list the sites");
  flags.add_switch("--json", request->json, "Print JSON; the text goes to standard error");
  flags.add({"--junit", "FILE"}, request->junit, "Write JUnit XML");
  flags.exclude("--outcomes-only", "--compare");
  return [request](const Words& program) { return sweep(*request, program); };
}

}  // namespace vramguard::cli
