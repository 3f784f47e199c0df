#include "cli/runner/trial.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <fstream>

#include "cli/runner/death_note.hpp"
#include "common/format.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

constexpr size_t kErrorLinesKept = 12;
constexpr size_t kLongestErrorLine = 400;

/// For a process that dies before the shim can ask the driver.
bool speaks_of_lost_context(std::string_view line) {
  static constexpr std::array kPhrases{"an illegal memory access was encountered",
                                       "CUDA_ERROR_ILLEGAL_ADDRESS", "cudaErrorIllegalAddress",
                                       "CUDA error 700"};
  return std::ranges::any_of(kPhrases, [&](const char* phrase) { return contains(line, phrase); });
}

std::string name_signal(int number) { return formatted("signal {} ({})", number, strsignal(number)); }

}  // namespace

Trial::Trial(const Ending& ending) : ending(ending), deaths(read_deaths(ending.folder)) {
  // One that hung may have printed without end, and is not compared.
  if (!ending.timed_out) output = read_file(ending.folder / "stdout").value_or("");
  std::ifstream sizes(ending.folder / kEarlyOutputFile);
  for (size_t count = 0, size = 0; sizes.read(reinterpret_cast<char*>(&size), sizeof size); ++count)
    output_before_work = count == 0 ? size : std::min(size, output_before_work);
  std::string line;
  std::deque<std::string> last_lines;
  bool is_our_report = false;  // It comes last, and would push the program's own errors out.
  for (std::ifstream file(ending.folder / "stderr"); std::getline(file, line);) {
    spoke_of_lost_context = spoke_of_lost_context || speaks_of_lost_context(line);
    if (is_our_report && line.starts_with("  ")) continue;
    is_our_report = line.starts_with("vramguard: error: out of memory");
    last_lines.push_back(line.substr(0, kLongestErrorLine));
    if (last_lines.size() > kErrorLinesKept) last_lines.pop_front();
  }
  for (const std::string& last : last_lines) last_errors += "    " + printable(last) + "\n";

  for (const auto& entry : std::filesystem::directory_iterator(ending.folder / "records")) {
    if (auto run = record::read(entry.path())) records.push_back(std::move(*run));
  }
  std::ranges::sort(records, {}, [](const record::Run& run) {
    return std::pair(run.header.started_unix_ms, run.header.pid);
  });
  std::filesystem::remove_all(ending.folder);
}

std::string Trial::how_it_ended() const {
  if (ending.timed_out) return formatted("still running after {:.0f} s", ending.duration.count());
  if (WIFEXITED(ending.wait_status)) return formatted("exit status {}", WEXITSTATUS(ending.wait_status));
  return name_signal(WTERMSIG(ending.wait_status));
}

std::optional<std::string> Trial::recorded_crash() const {
  for (const record::Run& run : records) {
    if (const auto number = static_cast<int>(run.crash.signal.value))
      return describe({static_cast<pid_t>(run.header.pid), number});
  }
  return std::nullopt;
}

std::string describe(const Death& death) {
  return formatted("{} died of {}", death.pid != 0 ? formatted("process {}", death.pid) : "a process",
                   name_signal(death.signal));
}

}  // namespace vramguard::cli
