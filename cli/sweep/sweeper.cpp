#include "cli/sweep/sweeper.hpp"

#include <set>

#include "cli/command.hpp"
#include "cli/sweep/failing_runs.hpp"
#include "record/naming.hpp"

namespace vramguard::cli {
namespace {

/// Null if the run went well.
std::optional<std::string> failure_of(const Trial& clean) {
  const bool lost = std::ranges::any_of(
      clean.records, [](const record::Run& run) { return run.header.context_error.value != 0; });
  if (!clean.succeeded()) return clean.how_it_ended();
  if (auto crash = clean.recorded_crash()) return crash;
  if (lost || clean.spoke_of_lost_context) return "it loses its CUDA context";
  return std::nullopt;
}

/// To end a sentence.
std::string last_errors_of(const Trial& trial) {
  return trial.last_errors.empty() ? "" : ":\n" + trial.last_errors.substr(0, trial.last_errors.size() - 1);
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

class Sweeper {
 public:
  Sweeper(const std::vector<std::string>& command, const SweepOptions& options)
      : options_(options), sweep_{command}, files_(options.comparison.paths) {}

  Result<Sweep> run() {
    // The first run fills the program's caches, so the second has the sites that later runs will have.
    Children::Variables users_record;
    if (const char* path = std::getenv("VRAMGUARD_REPORT"); path != nullptr && *path != '\0')
      users_record["VRAMGUARD_REPORT"] = path;
    const auto first = run_baseline(users_record);
    if (!first) return first.error();
    const auto second = run_baseline({});
    if (!second) return second.error();
    if (const auto result = choose_sites(*second); result.failed()) return result.error();
    if (options_.lists_only) return sweep_;

    const auto expected = Expected::from(*first, *second, options_.comparison);
    if (!expected) return expected.error();
    note_what_is_compared(*expected);
    // Runs that share a device slow each other down.
    const auto slowdown = static_cast<double>(9 + std::min(options_.jobs, sweep_.sites.size()));
    const Seconds timeout = options_.timeout.value_or(Seconds(30) + slowdown * second->ending.duration);
    const FailingRuns::Baseline baseline{*second, *expected, timeout, start_};
    try {
      FailingRuns(sweep_, options_, baseline, children_, files_).run_all();
      end_with_clean_run(*expected, timeout);
    } catch (const Interrupted&) {
      say("warning: the command's own output files may be as a failed run left them");
      throw;
    }
    return sweep_;
  }

 private:
  Trial run_clean(const Children::Variables& variables, std::optional<Seconds> timeout) {
    files_.before_run();
    children_.start(0, sweep_.command, variables, timeout);
    Trial trial(children_.wait());
    trial.files = files_.read_written();
    return trial;
  }

  Result<Trial> run_baseline(const Children::Variables& variables) {
    Trial trial = run_clean(variables, options_.timeout);
    const auto trouble = failure_of(trial);
    if (!trouble) return trial;
    return Error{"the command fails by itself (" + *trouble + "), so there is nothing to compare with" +
                 last_errors_of(trial)};
  }

  Result<void> choose_sites(const Trial& clean) {
    const std::vector<SiteView> sites = sites_of(clean);
    if (sites.empty())
      return Error{
          "the command allocates no device memory, or the shim did not reach it (does it clear LD_PRELOAD?)"};
    sweep_.is_simulated = clean.records.front().header.simulated != 0;
    for (const SiteView& site : sites) {
      if (is_wanted(site, options_.filters))
        set_reproduce_command(sweep_.sites.emplace_back(site), {{site.figures.id}, options_.stays_full},
                              sweep_);
    }
    if (!sweep_.sites.empty()) return {};
    return Error{"--filter matches none of the " + std::to_string(sites.size()) +
                 " sites; --list shows them"};
  }

  void note_what_is_compared(const Expected& expected) {
    sweep_.variation = expected.variation();
    sweep_.lines_compared = expected.lines_compared();
    sweep_.files_compared = expected.files_compared();
    if (sweep_.variation) say("warning: " + *sweep_.variation);
    if (options_.comparison.is_off || sweep_.has_compared_something()) return;
    say("warning: there is nothing to compare, so this sweep cannot pass");
    sweep_.errors.emplace_back(
        "nothing was compared, so a wrong result would not be seen: after its first allocation, the command "
        "prints no result that is the same in two clean runs. Print one, name the files that hold it with "
        "--compare, or pass --outcomes-only");
  }

  /// It leaves the program's own files as they should be, and shows whether a failed run did lasting harm.
  void end_with_clean_run(const Expected& expected, Seconds timeout) {
    const Trial last = run_clean({}, timeout);
    const auto trouble = failure_of(last);
    const auto difference = trouble ? trouble : expected.difference(last);
    if (!difference) return;
    sweep_.errors.push_back(
        "a clean run at the end differs from those at the start (" + *difference +
        "), so a failed run left something behind, or the output varies more than two runs "
        "showed" +
        (trouble ? last_errors_of(last) : ""));
  }

  const SweepOptions& options_;
  const FailingRuns::Clock::time_point start_ = FailingRuns::Clock::now();
  Sweep sweep_;
  Children children_;
  ResultFiles files_;
};

}  // namespace

Result<Sweep> run_sweep(const std::vector<std::string>& command, const SweepOptions& options) {
  return Sweeper(command, options).run();
}

}  // namespace vramguard::cli
