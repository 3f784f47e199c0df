#include "cli/render/summary.hpp"

#include "cli/render/growth.hpp"
#include "cli/render/origins.hpp"
#include "cli/render/site.hpp"
#include "cli/render/table.hpp"
#include "common/format.hpp"
#include "common/sizes.hpp"
#include "common/text.hpp"
#include "record/line_groups.hpp"

namespace vramguard::cli {
namespace {

constexpr size_t kRowsOfScreen = 40;
constexpr size_t kMostRowsOfLines = 15;
constexpr size_t kRanksInTable = 8;
constexpr size_t kOwnersNamed = 4;
constexpr size_t kStacksShown = 10;
constexpr size_t kGrowingSitesShown = 3;
constexpr size_t kLongestCommand = 200;

size_t rows_in(std::string_view text) { return static_cast<size_t>(std::ranges::count(text, '\n')); }

uint64_t peak_of(const record::Run& run) { return run.history ? run.history->peak_bytes : held_at_end(run); }

std::string describe_peak(const record::Run& run, const record::History& history) {
  std::map<std::string, uint64_t> by_owner;
  for (const record::Site& site : run.sites) {
    if (site.place != Place::host && run.held_at_peak(site) > 0)
      by_owner[owner_of(site)] += run.held_at_peak(site);
  }
  const auto owners = largest_first(by_owner);
  std::string text = formatted("Its peak was {}, {:.2f} s into the run", format_size(history.peak_bytes),
                               static_cast<double>(history.peak_time) / 1e9);
  for (size_t i = 0; i < std::min(owners.size(), kOwnersNamed); ++i)
    text += formatted("{} {} {}", i == 0 ? ":" : ",", format_size(owners[i].second), owners[i].first);
  return text + (owners.size() > kOwnersNamed ? ", and others.\n" : ".\n");
}

std::string describe_end(const record::Run& run) {
  std::string text = formatted("It held {} at the end.", format_size(held_at_end(run)));
  uint64_t left = 0;
  for (const record::Site& site : run.sites)
    left += site.place != Place::host ? site.track.left_bytes.value : 0;
  if (left > 0)
    text += formatted(" Another {} was never freed, and ended with its context.", format_size(left));
  if (run.spill)
    text += formatted("\nIt {}.", run.spill->describe());
  else if (run.history && run.history->moved_bytes > 0)
    text += formatted(" Spill moved {}.", format_size(run.history->moved_bytes));
  if (const uint64_t error = run.header.context_error.value)
    text += formatted(" It lost its context, with CUDA error {}.", error);
  if (const uint64_t count = run.header.stackless.value)
    text += formatted("\nThe record was full for the stacks of {} allocations.", count);
  return text + "\n";
}

std::string describe_process(const record::Run& run, size_t longest_command) {
  std::string command = printable(command_line(run.command));
  if (command.size() > longest_command) command = as_utf8(command.substr(0, longest_command)) + "...";
  return formatted("Process {}{}: {}\n{} {}\n{}{}", run.header.pid,
                   run.header.simulated != 0 ? ", on the simulated driver" : "", command, beginning_of(run),
                   ending_of(run), run.history ? describe_peak(run, *run.history) : "", describe_end(run));
}

std::string describe_failure(const record::Run& run) {
  const record::Failure* failure = run.latest_failure();
  if (failure == nullptr) return "";
  std::string text = formatted("\nFailures: {}. The latest, {} s into the run:\n", run.header.failures.value,
                               less_or_zero(failure->unix_ms, run.header.started_unix_ms) / 1000);
  for (const std::string_view line : split(failure->text(), '\n')) text += printable(line) + "\n";
  return text;
}

std::string describe_lines(const record::Run& run, Symbols& symbols, size_t most_rows) {
  LineGroups groups;
  for (const record::Site& site : run.sites) {
    if (site.place == Place::host || run.held_at_peak(site) == 0) continue;
    const SiteView view(site, symbols);
    groups.add(view.line, view.library_line, run.held_at_peak(site));
  }
  const std::string rows = groups.describe(most_rows);
  return rows.empty() ? "" : formatted("\nHeld at the {}:{}\n", run.history ? "peak" : "end", rows);
}

/// Of the first process that has any, which need not be the one that is shown.
std::string describe_growth(std::span<const Rank> ranks, Symbols& symbols, size_t most_rows) {
  for (const Rank& rank : ranks) {
    const std::string subject =
        ranks.size() > 1 ? formatted("\nThe memory of {}", rank.label) : "\nIts memory";
    std::string text = growth_as_text(subject, growing_sites(*rank.run, symbols), most_rows);
    if (!text.empty()) return text;
  }
  return "";
}

std::string describe_stacks(const record::Run& run, Symbols& symbols) {
  std::string text;
  if (const record::Failure* failure = run.latest_failure()) {
    if (const auto site = std::ranges::find(run.sites, failure->site, &record::Site::id);
        site != run.sites.end()) {
      const SiteView view(*site, symbols);
      text += "\nThe latest failure was at " + view.title() + "\n" + view.indented_stack();
    }
  }
  std::vector<const record::Site*> sites;
  for (const record::Site& site : run.sites) {
    if (site.peak_bytes.value > 0) sites.push_back(&site);
  }
  std::ranges::stable_sort(sites, std::greater{},
                           [](const record::Site* site) { return site->peak_bytes.value; });
  text += formatted("\nSites: {}. Those that held the most:\n", run.sites.size());
  for (const record::Site* site : std::span(sites).first(std::min(sites.size(), kStacksShown))) {
    const SiteView view(*site, symbols);
    const std::string where = site->place == Place::host ? "the host" : formatted("cuda:{}", site->device);
    text += formatted("{} at its peak, {} at the end ({}, on {}): {}\n{}",
                      format_size(site->peak_bytes.value), format_size(site->live_bytes.value),
                      name_of(site->kind), where, view.title(), view.indented_stack());
  }
  return text;
}

std::string as_rank_table(std::span<const Rank* const> ranks) {
  std::vector<std::vector<std::string>> rows{{"BEGAN", "PEAK", "AT THE END", "FAILURES", "EXIT", "PROCESS"}};
  for (const Rank* rank : ranks) {
    const record::Run& run = *rank->run;
    rows.push_back({format_time(run.run.started_unix_ms), run.history ? format_size(peak_of(run)) : "-",
                    format_size(held_at_end(run)), std::to_string(run.header.failures.value),
                    short_ending_of(run), rank->label + (run.header.simulated != 0 ? " (simulated)" : "")});
  }
  return as_table(rows);
}

std::vector<const Rank*> addresses_of(std::span<const Rank> ranks) {
  std::vector<const Rank*> addresses;
  for (const Rank& rank : ranks) addresses.push_back(&rank);
  return addresses;
}

/// One that ran out of memory and did not recover goes first; the peak decides among equals.
auto importance_of(const Rank* rank) {
  const record::Run& run = *rank->run;
  const bool has_failed = run.crash.signal.value != 0 || run.exit_status().value_or(0) != 0;
  const bool ran_out = run.header.failures.value > 0;
  return std::tuple(has_failed && ran_out, has_failed, ran_out, peak_of(run));
}

}  // namespace

std::string summary_as_text(std::span<const Rank> ranks, Symbols& symbols) {
  if (ranks.empty()) return "";
  std::vector<const Rank*> shown = addresses_of(ranks);
  std::ranges::stable_sort(shown, std::greater{}, importance_of);
  const record::Run& run = *shown.front()->run;
  shown.resize(std::min(shown.size(), kRanksInTable));
  std::ranges::sort(shown);

  std::string text = ranks.size() > 1 ? as_rank_table(shown) : "";
  if (shown.size() < ranks.size()) text += formatted("and {} more.\n", ranks.size() - shown.size());
  text += (text.empty() ? "" : "\n") + describe_process(run, kLongestCommand) + describe_failure(run);
  text += describe_growth(ranks, symbols, rows_in(text) < kRowsOfScreen / 2 ? kGrowingSitesShown : 1);
  const std::string hint =
      formatted("\n--full shows {}every line, and the stacks.\n", ranks.size() > 1 ? "every process, " : "");
  const size_t rows_left = less_or_zero(kRowsOfScreen, rows_in(text) + rows_in(hint) + 2);
  return text + describe_lines(run, symbols, std::min(rows_left, kMostRowsOfLines)) + hint;
}

std::string full_text(std::span<const Rank> ranks, Symbols& symbols) {
  std::string text = ranks.size() > 1 ? as_rank_table(addresses_of(ranks)) : "";
  for (const Rank& rank : ranks) {
    const record::Run& run = *rank.run;
    text += (text.empty() ? "" : "\n") + describe_process(run, SIZE_MAX) + describe_failure(run) +
            growth_as_text("\nIts memory", growing_sites(run, symbols), SIZE_MAX) +
            describe_lines(run, symbols, LineGroups::kAllRows) + describe_stacks(run, symbols);
  }
  return text;
}

}  // namespace vramguard::cli
