#include <filesystem>
#include <iostream>
#include <memory>

#include "cli/command.hpp"
#include "cli/output_kinds.hpp"
#include "cli/render/html.hpp"
#include "cli/render/run.hpp"
#include "cli/render/summary.hpp"
#include "cli/render/torch_snapshot.hpp"
#include "cli/render/trace.hpp"
#include "cli/report/records.hpp"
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

struct ReportOptions {
  Words files;
  bool full = false;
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
Result<void> check_paths(const ReportOptions& options) {
  std::map<std::filesystem::path, const char*> flags;
  for (const Output* output : options.chosen()) {
    const std::string path = output->path.value_or("");
    if (auto result = check_replaceable(output->flag, path, output->kind); result.failed()) return result;
    const auto [other, is_new] =
        flags.emplace(std::filesystem::absolute(path).lexically_normal(), output->flag);
    if (!is_new)
      return Error{formatted("{} and {} both name '{}'", other->second, output->flag, printable(path))};
  }
  return {};
}

void say_renumbered_devices(std::span<const Rank> ranks) {
  size_t number = 0;
  for (const auto& [rank, device] : viewer_devices(ranks))
    say(formatted("device {} in PyTorch's viewer is cuda:{} of {}", number++, device, rank->label));
}

int write_outputs(const ReportOptions& options, std::span<const Rank> ranks, Symbols& symbols) {
  int status = 0;
  for (const Output* output : options.chosen()) {
    OutputFile out(output->path.value_or(""), output->kind);
    output->write(ranks, symbols, out);
    if (const auto result = out.finish(); result.failed()) {
      status = fail(result.error());
    } else if (output == &options.snapshot && ranks.size() > 1) {
      say_renumbered_devices(ranks);
    }
  }
  return status;
}

int report(const ReportOptions& options) {
  if (const auto result = check_paths(options); result.failed()) return fail(result.error(), kUsageError);
  const bool needs_sites = !options.json || !options.chosen().empty();
  Symbols symbols;
  std::optional<JsonReport> json;
  if (options.json) json.emplace(std::cout);
  const auto [runs, warnings] =
      read_records(options.files, options.trace.path || options.snapshot.path, [&](record::Run& run) {
        if (json) json->add(run, symbols);
        if (!needs_sites) drop_details(run);
      });
  const std::vector<Rank> ranks = as_ranks(runs);
  if (json) {
    json->finish(warnings);
  } else if (options.full) {
    std::cout << full_text(ranks, symbols);
  } else if (options.chosen().empty()) {
    std::cout << summary_as_text(ranks, symbols);
  }
  std::cout.flush();  // An output may be standard output too.
  const int status = ranks.empty() ? 0 : write_outputs(options, ranks, symbols);
  return runs.size() < options.files.size() ? kUsageError : status;
}

}  // namespace

Action declare_report(Flags flags) {
  auto options = std::make_shared<ReportOptions>();
  flags.add_operands("FILE", options->files, "A record. Several, one for each rank, merge into one view");
  flags.add_switch("--full", options->full,
                   "Print every process and every line, with the largest sites' stacks");
  flags.add_switch("--json", options->json, "Print JSON, with every site");
  flags.exclude("--full", "--json");
  for (Output* output : {&options->html, &options->trace, &options->snapshot})
    flags.add({output->flag, "OUT"}, output->path, output->help);
  return [options](const Words& /*program*/) { return report(*options); };
}

}  // namespace vramguard::cli
