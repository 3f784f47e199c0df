#include "cli/render/origins.hpp"

#include <algorithm>
#include <ctime>
#include <map>
#include <set>

#include "common/format.hpp"

namespace vramguard::cli {
namespace {

constexpr size_t kRunsNamed = 4;

/// One run, or several that a launcher started together.
struct Job {
  uint64_t start = UINT64_MAX;
  uint64_t end = 0;
  std::set<uint64_t> ranks;

  void add(const Job& other) {
    start = std::min(start, other.start);
    end = std::max(end, other.end);
    ranks.insert(other.ranks.begin(), other.ranks.end());
  }

  /// `later` did not start before this.
  bool includes(const Job& later) const {
    return later.start <= end &&
           std::ranges::none_of(later.ranks, [&](uint64_t one) { return ranks.contains(one); });
  }
};

Job as_job(const record::Run& run) {
  const uint64_t length_ms = run.history ? run.history->end_time / 1'000'000 : 0;
  const uint64_t end =
      run.is_being_written.value_or(false) ? UINT64_MAX : run.header.started_unix_ms + length_ms;
  return {run.run.started_unix_ms, end, {run.process.rank}};
}

std::vector<Job> jobs_of(std::span<const Rank> ranks) {
  std::map<std::pair<uint64_t, uint64_t>, Job> by_run;  // A record that names no run goes by its process.
  for (const Rank& rank : ranks) {
    const record::Run* run = rank.run;
    const auto key = run->run.id != 0 ? std::pair(run->run.id, uint64_t{0})
                                      : std::pair(uint64_t{run->header.pid}, run->header.started_unix_ms);
    by_run[key].add(as_job(*run));
  }
  std::multimap<uint64_t, const Job*> by_start;
  for (const auto& [key, job] : by_run) by_start.emplace(job.start, &job);
  std::vector<Job> jobs;
  for (const auto& [start, job] : by_start) {
    if (jobs.empty() || !jobs.back().includes(*job)) jobs.emplace_back();
    jobs.back().add(*job);
  }
  return jobs;
}

/// `rank 1`, or `ranks 0-3, 8`.
std::string list_ranks(const std::set<uint64_t>& ranks) {
  std::string list;
  for (const uint64_t rank : ranks) {
    if (!ranks.contains(rank - 1)) {
      list += formatted("{}{}", list.empty() ? "" : ", ", rank);
    } else if (!ranks.contains(rank + 1)) {
      list += formatted("-{}", rank);
    }
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + list;
}

}  // namespace

std::string format_time(uint64_t unix_ms) {
  const auto seconds = static_cast<std::time_t>(unix_ms / 1000);
  std::tm parts{};
  std::array<char, 40> text{};
  gmtime_r(&seconds, &parts);
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T UTC", &parts)};
}

std::string beginning_of(const record::Run& run) {
  return formatted("The run began at {}.", format_time(run.run.started_unix_ms));
}

std::string label_origin(const record::Run& run, bool is_mixed) {
  return formatted("run of {}{}{}", format_time(run.run.started_unix_ms),
                   run.run.later_run_unix_ms != 0 ? ", not the latest" : "",
                   is_mixed ? ", mixed with another run" : "");
}

std::string describe_later_run(const record::Run& run) {
  if (run.run.later_run_unix_ms == 0) return "";
  return formatted("is of an earlier run: the one that began at {} has not replaced it",
                   format_time(run.run.later_run_unix_ms));
}

std::string describe_mixture(std::span<const Rank> ranks) {
  const std::vector<Job> jobs = jobs_of(ranks);
  if (jobs.size() < 2) return "";
  std::string text = formatted("the records are of {} different runs", jobs.size());
  for (size_t i = 0; i < std::min(jobs.size(), kRunsNamed); ++i)
    text += formatted("{} {} began at {}", i == 0 ? ":" : ";", list_ranks(jobs[i].ranks),
                      format_time(jobs[i].start));
  return text + (jobs.size() > kRunsNamed ? "; and others" : "");
}

}  // namespace vramguard::cli
