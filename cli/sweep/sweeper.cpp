#include "cli/sweep/sweeper.hpp"

#include <algorithm>
#include <set>

#include "cli/command.hpp"
#include "cli/launch.hpp"
#include "common/text.hpp"
#include "planner/table/naming.hpp"

namespace vramguard::cli {
namespace {

Result<Trial> run_clean(Children& children, const Children::Variables& variables,
                        const SweepOptions& options) {
  children.start(0, variables, options.timeout);
  Trial trial(children.wait());
  const bool lost = std::ranges::any_of(
      trial.records, [](const record::Run& run) { return run.header.context_error.value != 0; });
  const auto crash = trial.recorded_crash();
  if (trial.succeeded() && !crash && !lost && !trial.spoke_of_lost_context) return trial;
  const std::string how =
      trial.succeeded() ? crash.value_or("it loses its CUDA context") : trial.how_it_ended();
  const std::string errors =
      trial.last_errors.empty() ? "" : ":\n" + trial.last_errors.substr(0, trial.last_errors.size() - 1);
  return Error{"the command fails by itself (" + how + "), so there is nothing to compare with" + errors};
}

std::string fault_at(const SiteView& site, const SweepOptions& options) {
  return site.name + (options.stays_full ? "+" : "");
}

/// In the order of their first requests, process by process.
std::vector<SiteView> sites_of(const Trial& clean) {
  Symbols symbols;
  std::set<uint64_t> seen;
  std::set<std::string> unread_pythons;
  std::vector<SiteView> sites;
  for (const record::Run& run : clean.records) {
    if (!run.unread_python.empty() && unread_pythons.insert(run.unread_python).second)
      say("warning: " + describe_unread_python(run.unread_python));
    if (run.header.stackless.value > 0)
      say("warning: a record is full, so its later sites are swept as one for each library");
    for (const record::Site& site : run.sites) {
      if (site.requests.value > 0 && seen.insert(site.id).second) sites.emplace_back(site, symbols);
    }
  }
  return sites;
}

bool is_wanted(const SiteView& site, const std::vector<Pattern>& filters) {
  std::string text = site.name + "\n" + site.library + "\n" + site.native;
  for (const std::string& frame : site.stack) text += "\n" + frame;
  return filters.empty() ||
         std::ranges::any_of(filters, [&](const Pattern& filter) { return filter.is_in(text); });
}

void fail_each(Sweep& sweep, Children& children, const Expected& expected, const SweepOptions& options,
               Seconds timeout) {
  size_t started = 0;
  for (size_t done = 0; done < sweep.sites.size(); ++done) {
    show_progress(done, sweep.sites.size(), sweep.bad_count());
    for (; started < sweep.sites.size() && children.running() < options.jobs; ++started) {
      children.start(started, {{"VRAMGUARD_FAIL_AT", fault_at(sweep.sites[started].view, options)}}, timeout);
    }
    const Trial trial(children.wait());
    sweep.sites[trial.ending.job].grade = grade(trial, expected);
  }
  show_progress(sweep.sites.size(), sweep.sites.size(), sweep.bad_count());
}

}  // namespace

Result<Sweep> run_sweep(const std::vector<std::string>& command, const SweepOptions& options) {
  Children children(command);
  // The first run fills the program's caches, so the second has the sites that later runs will have.
  const char* users_report = std::getenv("VRAMGUARD_REPORT");
  const bool keeps_record = users_report != nullptr && *users_report != '\0';
  const auto first = run_clean(
      children,
      keeps_record ? Children::Variables{{"VRAMGUARD_REPORT", users_report}} : Children::Variables{},
      options);
  if (!first) return first.error();
  const auto second = run_clean(children, {}, options);
  if (!second) return second.error();

  const std::vector<SiteView> sites = sites_of(*second);
  if (sites.empty())
    return Error{
        "the command allocates no device memory, or the shim did not reach it (does it clear LD_PRELOAD?)"};
  const Expected expected(*first, *second, options.ignored);
  Sweep sweep{command, second->records.front().header.simulated != 0, expected.variation()};
  for (const SiteView& site : sites) {
    if (is_wanted(site, options.filters))
      sweep.sites.push_back({site, command_line(Launch::run_command(fault_at(site, options), command))});
  }
  if (sweep.sites.empty())
    return Error{"--filter matches none of the " + std::to_string(sites.size()) +
                 " sites; --list shows them"};
  if (options.lists_only) return sweep;

  if (sweep.variation) say("warning: " + *sweep.variation);
  // Runs that share a device slow each other down.
  const auto slowdown = static_cast<double>(9 + std::min(options.jobs, sweep.sites.size()));
  fail_each(sweep, children, expected, options,
            options.timeout.value_or(Seconds(30) + slowdown * second->ending.duration));
  return sweep;
}

}  // namespace vramguard::cli
