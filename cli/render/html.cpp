// Gathers the figures. The scripts in page/ draw them.
#include "cli/render/html.hpp"

#include <nlohmann/json.hpp>

#include "cli/render/growth.hpp"
#include "cli/render/origins.hpp"
#include "cli/render/site.hpp"
#include "common/text.hpp"
#include "record/naming.hpp"

extern "C" const char vramguard_page_start[], vramguard_page_end[];  // NOLINT(*-avoid-c-arrays)

namespace vramguard::cli {
namespace {

/// Stacks share most of their frames, so each is in the page once.
class FrameList {
 public:
  size_t index_of(const std::string& frame) {
    const auto [entry, is_new] = indexes_.try_emplace(frame, list.size());
    if (is_new) list.push_back(frame);
    return entry->second;
  }

  std::vector<std::string> list;

 private:
  std::map<std::string, size_t> indexes_;
};

Json timeline_of(const Rank& rank, const record::History& history) {
  const auto seconds = [&](uint64_t time) { return static_cast<double>(rank.start + time) / 1e9; };
  Json json{{"start", seconds(0)},          {"end", seconds(history.end_time)},
            {"peak", history.peak_bytes},   {"peakTime", seconds(history.peak_time)},
            {"moved", history.moved_bytes}, {"times", Json::array()},
            {"levels", Json::array()}};
  for (const record::Sample& sample : history.samples) json["times"].push_back(seconds(sample.time));

  const auto names = column_names(*rank.run);
  for (size_t column = 0; column < names.size(); ++column) {
    std::vector<uint64_t> bytes;
    bytes.reserve(history.samples.size());
    for (const record::Sample& sample : history.samples) bytes.push_back(sample.bytes[column]);
    if (std::ranges::all_of(bytes, std::logical_not{})) continue;
    json["levels"].push_back(
        {{"name", names[column]}, {"isOwner", column >= record::kOtherOwners}, {"bytes", bytes}});
  }

  constexpr std::array<const char*, record::kMarkTypes> kMarkNames{"failure", "loan", "spill"};
  Json& marks = json["marks"] = Json::array();
  for (size_t type = 0; type < kMarkNames.size(); ++type) {
    for (const record::Mark& mark : history.marks[type]) {
      marks.push_back({{"type", kMarkNames[type]},
                       {"time", seconds(mark.time)},
                       {"count", mark.count},
                       {"bytes", mark.most_bytes}});
    }
  }
  return json;
}

Json holders_of(const record::Run& run, Symbols& symbols, FrameList& frames) {
  Json holders = Json::array();
  for (const record::Site& site : run.sites) {
    const bool is_on_host = site.place == Place::host;
    const uint64_t at_peak = is_on_host ? 0 : run.held_at_peak(site);
    const uint64_t unfreed = site.held_at_end() + site.track.left_bytes.value;
    if (at_peak == 0 && unfreed == 0) continue;
    const SiteView view(site, symbols);
    std::vector<size_t> stack;
    stack.reserve(view.brief_stack.size());
    for (const std::string& frame : view.brief_stack) stack.push_back(frames.index_of(frame));
    holders.push_back({{"site", view.name},
                       {"owner", owner_of(site)},
                       {"line", view.line + (view.library_line.empty() ? "" : ", via " + view.library_line)},
                       {"where", is_on_host ? "host" : "cuda:" + std::to_string(site.device)},
                       {"atPeak", at_peak},
                       {"unfreed", unfreed},
                       {"count", site.live_count.value + site.track.left_count.value},
                       {"stack", stack}});
  }
  return holders;
}

Json warnings_of(const record::Run& run, Symbols& symbols) {
  Json warnings = Json::array();
  if (run.is_cut) warnings.push_back("A record is cut short or damaged");
  if (const std::string later = describe_later_run(run); !later.empty())
    warnings.push_back("A record " + later);
  if (!run.unread_python.empty()) warnings.push_back(describe_unread_python(run.unread_python));
  if (const auto growing = growing_sites(run, symbols); !growing.empty())
    warnings.push_back(trim(growth_as_text("Memory", growing, 1)));
  return warnings;
}

Json rank_as_json(const Rank& rank, Symbols& symbols, FrameList& frames) {
  const record::Run& run = *rank.run;
  const record::Failure* failure = run.latest_failure();
  return {{"label", rank.label},
          {"command", printable(command_line(run.command))},
          {"began", format_time(run.run.started_unix_ms)},
          {"ending", ending_of(run)},
          {"simulated", run.header.simulated != 0},
          {"warnings", warnings_of(run, symbols)},
          {"limit", limit_of(run)},
          {"atEnd", held_at_end(run)},
          {"failures", run.header.failures.value},
          {"report", failure != nullptr ? failure->text() : ""},
          {"timeline", run.history ? timeline_of(rank, *run.history) : Json()},
          {"holders", holders_of(run, symbols, frames)}};
}

/// Escaped, so that no text in it can close the element that contains it.
void write_inside_script(const Json& json, OutputFile& out) {
  for (const char letter : compact_json(json))
    out.write(letter == '<' ? "\\u003c" : std::string_view(&letter, 1));
}

}  // namespace

void write_html(std::span<const Rank> ranks, Symbols& symbols, OutputFile& out) {
  FrameList frames;
  out.write(vramguard_page_start);
  const char* before = R"({"format":1,"ranks":[)";
  for (const Rank& rank : ranks) {
    out.write(std::exchange(before, ","));
    write_inside_script(rank_as_json(rank, symbols, frames), out);
  }
  out.write(R"(],"frames":)");
  write_inside_script(frames.list, out);
  out.write(R"(,"mixture":)");
  write_inside_script(describe_mixture(ranks), out);
  out.write("}");
  out.write(vramguard_page_end);
}

}  // namespace vramguard::cli
