#include <filesystem>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/output_kinds.hpp"
#include "cli/render/html.hpp"
#include "cli/render/run.hpp"
#include "cli/render/torch_snapshot.hpp"
#include "cli/render/trace.hpp"
#include "common/format.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

struct Output {
  const char* flag;
  const char* help;
  void (*write)(std::span<const Rank> ranks, Symbols& symbols, OutputFile& out);
  OutputKind kind;
  std::optional<std::string> path = {};
};

struct Options {
  Words files;
  bool json = false;
  Output html{"--html", "Write one page, with charts, that needs no other file", write_html, kPageOutput};
  Output trace{"--trace", "Write a trace for Perfetto", write_trace, kTraceOutput};
  Output snapshot{"--torch-snapshot", "Write a snapshot for PyTorch's memory viewer", write_torch_snapshot,
                  kTorchSnapshotOutput};

  std::vector<const Output*> chosen() const {
    std::vector<const Output*> outputs{&html, &trace, &snapshot};
    std::erase_if(outputs, [](const Output* output) { return !output->path; });
    return outputs;
  }
};

/// `--html run-*.vg` would otherwise write over the first record.
std::optional<Error> check_paths(const Options& options) {
  std::map<std::filesystem::path, const char*> flags;
  for (const Output* output : options.chosen()) {
    const std::string path = output->path.value_or("");
    if (auto error = check_replaceable(output->flag, path, output->kind)) return error;
    const auto [other, is_new] =
        flags.emplace(std::filesystem::absolute(path).lexically_normal(), output->flag);
    if (!is_new)
      return Error{formatted("{} and {} both name '{}'", other->second, output->flag, printable(path))};
  }
  return std::nullopt;
}

/// Empty if it has them all, or if the cut says it all.
std::string lack_of_events(const record::Run& run) {
  if (!run.history) return run.is_cut ? "" : "has no events, which a process keeps only under --report";
  const record::History& history = *run.history;
  if (history.events_lost == 0) return "";
  if (history.is_piped) return "is a pipe, and events can be read only from a file";
  return formatted("has only the latest {} of {} events{}", history.events_kept, history.events,
                   history.is_cut ? "" : "; --report-events sets how many are kept");
}

std::vector<record::Run> read_all(const Options& options) {
  std::vector<record::Run> runs;
  for (const std::string& file : options.files) {
    auto run = record::read(file);
    if (!run) {
      say(run.error().message);
      continue;
    }
    const std::string warning = "warning: '" + printable(file) + "' ";
    if (run->is_cut) say(warning + "is cut short or damaged; this is what came before");
    const bool needs_events = options.trace.path || options.snapshot.path;
    if (const std::string lack = needs_events ? lack_of_events(*run) : ""; !lack.empty()) say(warning + lack);
    runs.push_back(std::move(*run));
  }
  return runs;
}

void say_renumbered_devices(std::span<const Rank> ranks) {
  size_t number = 0;
  for (const auto& [rank, device] : viewer_devices(ranks))
    say(formatted("device {} in PyTorch's viewer is cuda:{} of {}", number++, device, rank->label));
}

int write_outputs(const Options& options, std::span<const Rank> ranks, Symbols& symbols) {
  int status = 0;
  for (const Output* output : options.chosen()) {
    OutputFile out(output->path.value_or(""), output->kind);
    output->write(ranks, symbols, out);
    if (const auto error = out.finish()) {
      status = fail(*error);
    } else if (output == &options.snapshot && ranks.size() > 1) {
      say_renumbered_devices(ranks);
    }
  }
  return status;
}

int report(const Options& options) {
  if (const auto error = check_paths(options)) return fail(*error, kWrongCall);
  const std::vector<record::Run> runs = read_all(options);
  const std::vector<Rank> ranks = as_ranks(runs);
  Symbols symbols;
  if (options.json) {
    Json records = Json::array();
    for (const record::Run& run : runs) records.push_back(run_as_json(run, symbols));
    print_json({{"format", 1}, {"records", records}});
  } else if (options.chosen().empty()) {
    std::cout << ranks_as_text(ranks, symbols);
  }
  const int status = ranks.empty() ? 0 : write_outputs(options, ranks, symbols);
  return runs.size() < options.files.size() ? kWrongCall : status;
}

}  // namespace

Action declare_report(Flags flags) {
  auto options = std::make_shared<Options>();
  flags.add_operands("FILE", options->files, "A record. Several, one for each rank, merge into one view");
  flags.add_switch("--json", options->json, "Print JSON, with every site");
  for (Output* output : {&options->html, &options->trace, &options->snapshot})
    flags.add({output->flag, "OUT"}, output->path, output->help);
  return [options](const Words& /*program*/) { return report(*options); };
}

}  // namespace vramguard::cli
