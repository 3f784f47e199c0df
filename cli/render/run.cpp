#include "cli/render/run.hpp"

#include <nlohmann/json.hpp>

#include "cli/render/growth.hpp"
#include "cli/render/origins.hpp"
#include "common/site_name.hpp"

namespace vramguard::cli {
namespace {

/// Without its sites.
Json process_as_json(const record::Run& run) {
  const auto status = run.exit_status();
  const uint64_t signal = run.crash.signal.value;
  Json json{{"pid", run.header.pid},
            {"rank", run.process.rank},
            {"host", run.host},
            {"command", run.command},
            {"run", run.run.id != 0 ? Json(to_hex(run.run.id, 16)) : Json()},
            {"began", format_time(run.run.started_unix_ms)},
            {"began_unix_ms", run.run.started_unix_ms},
            {"later_run_unix_ms", run.run.later_run_unix_ms != 0 ? Json(run.run.later_run_unix_ms) : Json()},
            {"snapshot", run.process.is_snapshot != 0},
            {"simulated", run.header.simulated != 0},
            {"truncated", run.is_cut},
            {"running", run.is_being_written ? Json(*run.is_being_written) : Json()},
            {"exit_status", status ? Json(*status) : Json()},
            {"signal", signal != 0 ? Json(signal) : Json()},
            {"unread_python", run.unread_python.empty() ? Json() : Json(run.unread_python)},
            {"context_error", run.header.context_error.value},
            {"requests_without_stack", run.header.stackless.value},
            {"failures", run.header.failures.value},
            {"latest_failure", nullptr},
            {"spill", nullptr},
            {"timeline", nullptr}};
  if (const auto& spill = run.spill) {
    json["spill"] = {{"peak_bytes", spill->peak_bytes.value},
                     {"moved_bytes", spill->moved_bytes.value},
                     {"bytes_per_step", spill->bytes_a_step.value},
                     {"seconds_lost", spill->seconds_lost()},
                     {"link_bytes_per_second", spill->link_bytes_a_second.value}};
  }
  if (const auto& history = run.history) {
    json["timeline"] = {{"seconds", static_cast<double>(history->end_time) / 1e9},
                        {"peak_bytes", history->peak_bytes},
                        {"peak_seconds", static_cast<double>(history->peak_time) / 1e9},
                        {"moved_bytes", history->moved_bytes},
                        {"events", history->events},
                        {"events_kept", history->events_kept}};
  }
  if (const record::Failure* failure = run.latest_failure()) {
    json["latest_failure"] = {{"device", failure->device},
                              {"site", site_name(failure->site)},
                              {"asked_bytes", failure->asked_bytes},
                              {"free_bytes", failure->free_bytes},
                              {"report", failure->text()}};
  }
  return json;
}

Json site_as_json(const record::Run& run, const record::Site& site, Symbols& symbols) {
  Json json = SiteView(site, symbols).json();
  json.update({{"on_host", site.place == Place::host},
               {"failures", site.failures.value},
               {"live_count", site.live_count.value},
               {"live_bytes", site.live_bytes.value},
               {"peak_bytes", site.peak_bytes.value},
               {"bytes_at_process_peak", run.history ? Json(run.held_at_peak(site)) : Json()},
               {"bytes_ended_with_context", run.history ? Json(site.track.left_bytes.value) : Json()},
               {"lent_bytes", site.lent_bytes.value}});
  return json;
}

}  // namespace

JsonReport::JsonReport(std::ostream& out) : out_(out) { out_ << "{\n  \"format\": 1,\n  \"records\": ["; }

void JsonReport::print(const Json& json, size_t depth) {
  const std::string text = json.dump(2, ' ', false, Json::error_handler_t::replace);
  const std::string indent = "\n" + std::string(2 * depth, ' ');
  std::string_view before;
  for (const std::string_view line : split(text, '\n')) out_ << std::exchange(before, indent) << line;
}

void JsonReport::add(const record::Run& run, Symbols& symbols) {
  out_ << (std::exchange(is_empty_, false) ? "\n    {" : ",\n    {");
  Json process = process_as_json(run);
  process["growing"] = growth_as_json(growing_sites(run, symbols));
  for (const auto& field : process.items()) {
    out_ << "\n      \"" << field.key() << "\": ";
    print(field.value(), 3);
    out_ << ',';
  }
  out_ << "\n      \"sites\": [";
  for (const record::Site& site : run.sites) {
    out_ << (&site == run.sites.data() ? "\n        " : ",\n        ");
    print(site_as_json(run, site, symbols), 4);
  }
  out_ << "\n      ]\n    }";
}

void JsonReport::finish(const std::vector<std::string>& warnings) {
  out_ << "\n  ],\n  \"warnings\": ";
  print(warnings, 1);
  out_ << "\n}\n";
}

}  // namespace vramguard::cli
