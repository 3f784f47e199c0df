#include "record/this_run.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <optional>

#include "common/format.hpp"
#include "common/hash.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"
#include "record/record_file.hpp"
#include "record/secrets.hpp"

namespace vramguard::record {
namespace {

/// `ID:START:PATTERN`, the first two in hexadecimal. It does not start with `VRAMGUARD_`, which is for
/// settings.
constexpr const char* kRunVariable = "STARTED_BY_VRAMGUARD";

std::optional<RunIdentity> named_run() {
  const auto fields = split(environment_value(kRunVariable), ':');
  if (fields.size() < 2) return std::nullopt;
  const auto id = parse_hex(fields[0]);
  const auto start = parse_hex(fields[1]);
  return id && start ? std::optional(RunIdentity{*id, *start}) : std::nullopt;
}

struct Process {
  uint64_t pid = 0;
  uint64_t parent = 0;
  uint64_t start_ticks = 0;  ///< Since the boot. An `exec` does not change it.
};

Process look_up(uint64_t pid) {
  constexpr size_t kParent = 1;  // Counted from the field after the name, which may hold anything.
  constexpr size_t kStart = 19;
  const std::string stat = read_file(formatted("/proc/{}/stat", pid)).value_or("");
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  if (fields.size() <= kStart) return {pid};
  return {pid, parse_count(fields[kParent]).value_or(0), parse_count(fields[kStart]).value_or(0)};
}

bool was_started_with(uint64_t pid, const std::string& entry) {
  return std::ranges::count(split_words(read_file(formatted("/proc/{}/environ", pid)).value_or("")), entry) >
         0;
}

/// Late by up to one tick, and never early.
uint64_t unix_ms_at(uint64_t ticks) {
  timespec up{};
  clock_gettime(CLOCK_BOOTTIME, &up);
  const auto up_ms = static_cast<uint64_t>((up.tv_sec * 1000) + (up.tv_nsec / 1'000'000));
  const uint64_t start_ms = (ticks + 1) * 1000 / static_cast<uint64_t>(sysconf(_SC_CLK_TCK));
  return unix_ms() - (ticks != 0 ? less_or_zero(up_ms, start_ms) : 0);
}

uint64_t id_of(uint64_t pid, uint64_t moment) {
  return mix(mix(mix(0, read_file("/proc/sys/kernel/random/boot_id").value_or("")), pid), moment);
}

}  // namespace

uint64_t unix_ms() {
  using namespace std::chrono;
  return static_cast<uint64_t>(duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count());
}

RunIdentity this_run() {
  if (const auto run = named_run()) return *run;
  Process first = look_up(static_cast<uint64_t>(getpid()));
  const std::string_view report = environment_value("VRAMGUARD_REPORT");
  while (!report.empty() && was_started_with(first.parent, formatted("VRAMGUARD_REPORT={}", report)))
    first = look_up(first.parent);
  return {id_of(first.pid, first.start_ticks), unix_ms_at(first.start_ticks)};
}

void begin_run() {
  const Settings settings = load_settings(environ).settings;
  if (settings.report.empty() || environment_value(kRunVariable).ends_with(":" + settings.report)) return;
  const auto pid = static_cast<uint64_t>(getpid());
  const uint64_t now = unix_ms();
  setenv(kRunVariable, formatted("{:x}:{:x}:{}", id_of(pid, now), now, settings.report).c_str(), 1);
  const auto own_path = expand_report_path(settings.report, pid, settings.rank);
  // Where a launcher starts this command for each rank, the first one sees to the records of all.
  if (own_path) note_later_run(settings.rank == 0 ? settings.report : as_report_pattern(*own_path), now);
}

std::vector<std::string> own_command() {
  return mask_secrets(split_words(read_file("/proc/self/cmdline").value_or("")));
}

}  // namespace vramguard::record
