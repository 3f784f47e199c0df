#include "cli/render/ranks.hpp"

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "common/format.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

std::string name_signal(uint64_t number) {
  static const std::map<uint64_t, std::string> names{{SIGABRT, "SIGABRT"}, {SIGSEGV, "SIGSEGV"},
                                                     {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
                                                     {SIGILL, "SIGILL"},   {SIGTRAP, "SIGTRAP"}};
  const auto known = names.find(number);
  return known != names.end() ? known->second : formatted("signal {}", number);
}

}  // namespace

std::vector<Rank> as_ranks(std::span<const record::Run> runs) {
  std::set<std::string> hosts;
  uint64_t earliest = UINT64_MAX;
  for (const record::Run& run : runs) {
    hosts.insert(run.host);
    earliest = std::min(earliest, run.header.started_unix_ms);
  }
  std::vector<Rank> ranks;
  for (const record::Run& run : runs) {
    const std::string label = formatted("rank {}, pid {}{}", run.process.rank, run.header.pid,
                                        hosts.size() > 1 ? " on " + printable(run.host) : "");
    ranks.push_back({&run, label, (run.header.started_unix_ms - earliest) * 1'000'000});
  }
  std::ranges::stable_sort(ranks, {}, [](const Rank& rank) { return rank.run->process.rank; });
  return ranks;
}

std::string owner_of(const record::Site& site) {
  const std::string& name = site.native_name.empty() ? site.holder : site.native_name;
  return formatted("{} ({})", printable(name), name_of(site.kind));
}

std::array<std::string, record::kColumns> column_names(const record::Run& run) {
  std::array<std::string, record::kColumns> names{"spilled to the host", "lent by the host"};
  for (const record::Site& site : run.sites) {
    const uint32_t column = site.track.column;
    if (column < record::kPinned || !names[column].empty()) continue;
    names[column] = column == record::kPinned        ? "pinned on the host"
                    : column == record::kOtherOwners ? "other owners"
                                                     : owner_of(site);
  }
  return names;
}

std::vector<int32_t> devices_of(const record::Run& run) {
  std::set<int32_t> devices;
  for (const record::Site& site : run.sites) {
    if (site.place != Place::host) devices.insert(site.device);
  }
  return {devices.begin(), devices.end()};
}

uint64_t limit_of(const record::Run& run) {
  uint64_t bytes = 0;
  for (const int32_t device : devices_of(run)) bytes += run.process.limits[static_cast<size_t>(device)];
  return bytes;
}

uint64_t held_at_end(const record::Run& run) {
  uint64_t bytes = 0;
  for (const record::Site& site : run.sites) bytes += site.place != Place::host ? site.held_at_end() : 0;
  return bytes;
}

std::string ending_of(const record::Run& run) {
  if (run.process.is_snapshot != 0) return "This is a snapshot, taken while it ran.";
  if (const uint64_t signal = run.crash.signal.value) return formatted("It died of {}.", name_signal(signal));
  if (const auto status = run.exit_status()) return formatted("It exited with status {}.", *status);
  if (!run.is_being_written) return "It has not called exit: it is running, or it was killed.";
  return *run.is_being_written
             ? "It is still running."
             : "It ended without calling exit: a signal ended it, or it became another program.";
}

std::string short_ending_of(const record::Run& run) {
  if (const uint64_t signal = run.crash.signal.value) return name_signal(signal);
  if (const auto status = run.exit_status()) return std::to_string(*status);
  if (run.process.is_snapshot != 0 || !run.is_being_written) return "-";
  return *run.is_being_written ? "running" : "no exit";
}

}  // namespace vramguard::cli
