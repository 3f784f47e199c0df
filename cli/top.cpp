#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/output_kinds.hpp"
#include "cli/render/top.hpp"
#include "common/format.hpp"
#include "common/output_file.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

struct TopOptions {
  bool once = false;
  bool json = false;
  std::optional<std::string> metrics;  ///< Empty for the standard output.
  double seconds = 1;
};

/// Surveys the guarded processes at each interval, until a signal stops it.
class Watch {
 public:
  explicit Watch(const TopOptions& options) : options_(options) {
    sigemptyset(&stop_signals_);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action{};  // Under nohup SIGHUP is ignored, and stays so.
      if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(&stop_signals_, number);
    }
  }

  std::vector<Process> survey() {
    Survey survey = survey_processes();
    for (const uint64_t pid : survey.newer_pids) {
      if (std::ranges::find(newer_pids_, pid) == newer_pids_.end())
        say(formatted("warning: process {} runs under a newer vramguard, and is left out", pid));
    }
    newer_pids_ = std::move(survey.newer_pids);
    return std::move(survey.processes);
  }

  /// From now on a signal ends the watch only in `wait_for_next_survey`.
  void block_stop_signals() const { sigprocmask(SIG_BLOCK, &stop_signals_, nullptr); }

  bool wait_for_next_survey() const {
    const auto wait = static_cast<int64_t>(std::min(options_.seconds, 1e9) * 1e9);
    const timespec time{wait / 1'000'000'000, wait % 1'000'000'000};
    return !options_.once && sigtimedwait(&stop_signals_, nullptr, &time) < 0;
  }

 private:
  const TopOptions& options_;
  sigset_t stop_signals_{};
  std::vector<uint64_t> newer_pids_;
};

/// Redraws the terminal, with no more lines than fit, and none wrapped.
void draw(std::string_view text) {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  auto lines = split(text, '\n');
  if (size.ws_row > 1 && lines.size() >= size.ws_row) lines.resize(size.ws_row - 1);
  std::cout << "\x1b[H";
  for (const std::string_view line : lines)
    std::cout << as_utf8(line.substr(0, size.ws_col > 1 ? size.ws_col - 1 : line.size())) << "\x1b[K\n";
  std::cout << "\x1b[J" << std::flush;
}

int show_table(const TopOptions& options, Watch& watch) {
  const bool redraws = !options.once && isatty(STDOUT_FILENO) != 0;
  if (redraws) std::cout << "\x1b[2J";
  std::vector<Process> earlier;
  auto then = std::chrono::steady_clock::now();
  do {
    std::vector<Process> processes = watch.survey();
    const auto now = std::chrono::steady_clock::now();
    const std::string text =
        top_as_text(processes, earlier, std::chrono::duration<double>(now - then).count());
    if (redraws) {
      draw(text);
    } else {
      std::cout << text << (options.once ? "" : "\n") << std::flush;
    }
    earlier = std::move(processes);
    then = now;
  } while (std::cout && watch.wait_for_next_survey());
  return 0;
}

int write_metrics(const std::string& path, std::span<const Process> processes) {
  OutputFile file(path, kMetricsOutput);
  file.write(top_as_metrics(processes));
  const auto written = file.finish();
  return written.failed() ? fail(written.error()) : 0;
}

int keep_metrics(const std::string& path, const TopOptions& options, Watch& watch) {
  if (const auto result = check_replaceable("--prometheus", path, kMetricsOutput); result.failed())
    return fail(result.error(), kWrongCall);
  watch.block_stop_signals();
  bool is_new = access(path.c_str(), F_OK) != 0;
  do {
    if (const int status = write_metrics(path, watch.survey()); status != 0) return status;
    if (std::exchange(is_new, false))
      say("'" + printable(path) +
          "' is private to you. If node_exporter runs as another user, chmod it: its mode is kept");
  } while (watch.wait_for_next_survey());
  return options.once ? 0 : write_metrics(path, {});  // Empty the file, since it would go stale.
}

int top(const TopOptions& options) {
  Watch watch(options);
  if (options.json) {
    print_json(top_as_json(watch.survey()));
    return 0;
  }
  if (!options.metrics) return show_table(options, watch);
  if (!options.metrics->empty()) return keep_metrics(*options.metrics, options, watch);
  std::cout << top_as_metrics(watch.survey());
  return 0;
}

}  // namespace

Action declare_top(Flags flags) {
  auto options = std::make_shared<TopOptions>();
  flags.add_switch("--once", options->once, "Look once, and exit");
  flags.add_switch("--json", options->json, "Print JSON, once");
  flags.add_with_optional_value(
      {"--prometheus", "[FILE]"}, options->metrics,
      "Keep metrics in FILE, for node_exporter's textfile collector; or print them once");
  flags.add_seconds(
      "--interval", [options](double seconds) { options->seconds = seconds; }, "Between looks (1)");
  flags.exclude("--json", "--prometheus");
  return [options](const Words& /*program*/) { return top(*options); };
}

}  // namespace vramguard::cli
