#include "cli/sweep/retries.hpp"

#include <set>

#include "common/settings.hpp"
#include "record/naming.hpp"

namespace vramguard::cli {
namespace {

constexpr size_t kMostFailures = 1 + std::tuple_size_v<decltype(FailAt::then_sites)>;
constexpr size_t kMostSites = 6;

using Requests = std::map<uint64_t, uint64_t>;

Requests requests_by_site(const Trial& trial) {
  Requests requests;
  for (const record::Run& run : trial.records) {
    for (const record::Site& site : run.sites) requests[site.id] += site.requests.value;
  }
  return requests;
}

/// Names the stack from the user's own line outwards. Zero without Python.
uint64_t users_stack(const record::Site& site) {
  const Frame* own = users_frame(site.stack);
  return own != nullptr ? site_id({own, site.stack.data() + site.stack.size()}) : 0;
}

/// Whether a request has failed at another site under the same lines of the user's.
bool has_failed_a_frameworks_retry(const record::Run& run, const FailedSites& failed,
                                   const record::Site& target) {
  return std::ranges::any_of(run.sites, [&](const record::Site& site) {
    return site.id != target.id && std::ranges::count(failed, site.id) > 0 &&
           users_stack(site) == users_stack(target);
  });
}

/// Whether two sites are in one framework, and the user's code did not run between them.
bool is_in_same_framework(const record::Site& site, const record::Site& target) {
  if (users_stack(site) != users_stack(target) || site.holder != target.holder) return false;
  return users_stack(site) != 0 || site.holder != site.library_name;  // A framework has a name of its own.
}

/// The site that made up for the failures of one process. It has `extra` requests, which no clean run makes.
/// A program that asks for less somewhere else has handled the failure. An allocator that backs off has not.
const record::Site* find_retry(const record::Run& run, const FailedSites& failed, const Requests& extra) {
  const auto has_failed = [&](uint64_t site) { return std::ranges::count(failed, site) > 0; };
  const auto target = std::ranges::find_if(run.sites, [&](const record::Site& site) {
    return site.id == failed.front() && site.failures.value > 0;
  });
  const record::Failure* latest = run.latest_failure();
  if (target == run.sites.end() || latest == nullptr) return nullptr;  // As when memory was lent instead.
  const bool is_ours = has_failed(latest->site);
  const uint64_t refused_bytes = is_ours ? latest->asked_bytes : 0;
  const uint64_t refused_request = is_ours ? latest->request : target->first_request.value;

  // Once a framework's own retries have failed, the program has been told, and what it asks for next is its
  // own.
  const bool framework_retries = has_failed_a_frameworks_retry(run, failed, *target);

  // Nearest first: the very next request, then more at a site that failed, then one after other threads'.
  const auto distance = [&](const record::Site& site) -> uint64_t {
    return has_failed(site.id) ? 3 : 2 * (site.first_request.value - refused_request);
  };
  const record::Site* retry = nullptr;
  for (const record::Site& site : run.sites) {
    if (!extra.contains(site.id) || site.requests.value <= site.failures.value) continue;
    if (!has_failed(site.id) && site.first_request.value <= refused_request) continue;
    const bool may_back_off = has_failed(site.id) || is_in_same_framework(site, *target);
    if (site.peak_bytes.value < refused_bytes && !may_back_off) continue;
    if (framework_retries && users_stack(site) != users_stack(*target)) continue;
    if (retry == nullptr || distance(site) < distance(*retry)) retry = &site;
  }
  return retry;
}

}  // namespace

RetryFinder::RetryFinder(const Trial& clean) : clean_requests_(requests_by_site(clean)) {}

std::optional<Failures> RetryFinder::with_retry(const FailedSites& failed, const Trial& trial) const {
  Requests extra = requests_by_site(trial);
  std::erase_if(extra, [&](const auto& entry) {
    return clean_requests_.contains(entry.first) && entry.second <= clean_requests_.at(entry.first);
  });
  for (const record::Run& run : trial.records) {
    const record::Site* retry = find_retry(run, failed, extra);
    if (retry == nullptr) continue;
    // A loop of retries is failed twice as often each time, so that a long one takes few runs.
    const auto times = std::max<size_t>(static_cast<size_t>(std::ranges::count(failed, retry->id)), 1);
    FailedSites more = failed;
    more.insert(more.end(), times, retry->id);
    const bool fits = more.size() <= kMostFailures && std::set(more.begin(), more.end()).size() <= kMostSites;
    return Failures{fits ? more : failed, !fits};
  }
  return std::nullopt;
}

}  // namespace vramguard::cli
