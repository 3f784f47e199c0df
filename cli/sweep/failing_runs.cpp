#include "cli/sweep/failing_runs.hpp"

#include "cli/launch.hpp"
#include "common/site_name.hpp"
#include "record/secrets.hpp"

namespace vramguard::cli {
namespace {

/// As `VRAMGUARD_FAIL_AT` takes it.
std::string fault_at(const Failures& failed) {
  std::string fault;
  for (const uint64_t site : failed.sites) fault += (fault.empty() ? "" : ",") + site_name(site);
  return fault + (failed.stays_full ? "+" : "");
}

}  // namespace

void set_reproduce_command(SweptSite& site, const Failures& failed, const Sweep& sweep) {
  const auto command = Launch::run_command({"--fail-at", fault_at(failed)}, sweep.command);
  site.reproduce = command_line(command);
  site.reproduce_masked = command_line(mask_secrets(command));
}

FailingRuns::FailingRuns(Sweep& sweep, const SweepOptions& options, const Baseline& baseline,
                         Children& children, ResultFiles& files)
    : sweep_(sweep), options_(options), baseline_(baseline), children_(children), files_(files) {}

void FailingRuns::run_all() {
  for (SweptSite& site : sweep_.sites) site.grade = {Outcome::left_out, "--budget left no time for it"};
  MostDifferentFirst order(sweep_.sites);
  show_progress(0, sweep_.sites.size(), 0);
  while (true) {
    while (children_.running() < options_.jobs && may_start_another_site()) {
      const size_t index = options_.budget ? order.next() : failed_.size();
      start(index, {{sweep_.sites[index].view.figures.id}, options_.stays_full});
    }
    if (children_.running() == 0) break;
    grade_next_ending();
  }
  end_progress();
}

// The first site is always tried. Any other must leave time for the clean run at the end.
bool FailingRuns::may_start_another_site() const {
  if (failed_.size() == sweep_.sites.size()) return false;
  if (!options_.budget || failed_.empty()) return true;
  const Seconds clean_run = baseline_.clean.ending.duration;
  const Seconds usual_site = time_of_sites_done_ / static_cast<double>(std::max<size_t>(sites_done_, 1));
  return Clock::now() - baseline_.sweep_start + std::max(usual_site, clean_run) + clean_run <=
         *options_.budget;
}

void FailingRuns::start(size_t index, Failures failed) {
  files_.before_run();
  children_.start(index, sweep_.command, {{"VRAMGUARD_FAIL_AT", fault_at(failed)}}, baseline_.timeout);
  failed_[index] = std::move(failed);
}

void FailingRuns::grade_next_ending() {
  Trial trial(children_.wait());
  trial.files = files_.read_written();
  const size_t index = trial.ending.job;
  SweptSite& site = sweep_.sites[index];
  const Seconds earlier_runs = site.grade.duration;
  site.grade = grade(trial, baseline_.expected);
  site.grade.duration += earlier_runs;
  if (site.grade.outcome == Outcome::completed && !failed_[index].stays_full) {
    if (auto more = retries_.with_retry(failed_[index].sites, trial)) return start(index, std::move(*more));
  }
  set_reproduce_command(site, failed_[index], sweep_);
  time_of_sites_done_ += site.grade.duration;
  show_progress(++sites_done_, sweep_.sites.size(), sweep_.bad_count());
}

}  // namespace vramguard::cli
