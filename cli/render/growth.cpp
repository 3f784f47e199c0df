#include "cli/render/growth.hpp"

#include <nlohmann/json.hpp>

#include "cli/render/site.hpp"
#include "common/format.hpp"
#include "common/site_name.hpp"
#include "common/sizes.hpp"
#include "common/text.hpp"
#include "record/line_groups.hpp"
#include "record/this_run.hpp"

namespace vramguard::cli {
namespace {

std::string format_time_left(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  constexpr double kDay = 24 * kHour;
  if (seconds < 10) return formatted("{:.1f} s", seconds);
  if (seconds < 2 * kMinute) return formatted("{:.0f} s", seconds);
  if (seconds < 2 * kHour) return formatted("{:.0f} min", seconds / kMinute);
  return seconds < 2 * kDay ? formatted("{:.1f} h", seconds / kHour)
                            : formatted("{:.0f} days", seconds / kDay);
}

}  // namespace

std::string GrowingSite::describe() const {
  return formatted("{} a step ({}/s) at {}{}", format_size(figures.bytes_per_step),
                   format_size(figures.bytes_per_second), shortened(line),
                   library_line.empty() ? "" : ", via " + shortened(library_line));
}

std::vector<GrowingSite> still_growing(std::vector<GrowingSite> sites, uint64_t clock, uint64_t unix_ms) {
  std::erase_if(sites, [&](const GrowingSite& site) { return !site.figures.is_current(clock, unix_ms); });
  std::ranges::stable_sort(sites, std::greater{},
                           [](const GrowingSite& site) { return site.figures.bytes_per_second; });
  for (GrowingSite& site : sites) {
    if (const uint64_t full_at = site.figures.full_at_unix_ms)
      site.seconds_until_full = static_cast<double>(less_or_zero(full_at, site.figures.unix_ms)) / 1000;
  }
  return sites;
}

std::vector<GrowingSite> growing_sites(const record::Run& run, Symbols& symbols) {
  std::vector<GrowingSite> sites;
  for (const record::GrowthBlock& growth : run.growth) {
    const auto site = std::ranges::find(run.sites, growth.site, &record::Site::id);
    if (site == run.sites.end()) continue;
    const SiteView view(*site, symbols);
    sites.push_back({growth, view.holder, view.line, view.library_line});
  }
  const uint64_t end = run.header.started_unix_ms + (run.history ? run.history->end_time / 1'000'000 : 0);
  return still_growing(std::move(sites), run.demand.clock.now(),
                       run.is_being_written.value_or(false) ? record::unix_ms() : end);
}

std::string growth_as_text(std::string_view subject, std::span<const GrowingSite> sites, size_t most_rows) {
  if (sites.empty()) return "";
  const GrowingSite& soonest = *std::ranges::min_element(
      sites, {}, [](const GrowingSite& site) { return site.seconds_until_full.value_or(1e300); });
  std::string text = formatted("{} grows from step to step", subject);
  if (const auto seconds = soonest.seconds_until_full) {
    text += formatted(". At this rate cuda:{} would be full in {}", soonest.figures.device,
                      format_time_left(*seconds));
  }
  text += ":\n";
  for (const GrowingSite& site : sites.first(std::min(sites.size(), most_rows))) {
    text += formatted("  {}: {} holds {} after {} steps\n", site.describe(), site.holder,
                      format_size(site.figures.bytes), site.figures.steps);
  }
  return sites.size() > most_rows ? text + formatted("  and {} more\n", sites.size() - most_rows) : text;
}

Json growth_as_json(std::span<const GrowingSite> sites) {
  Json list = Json::array();
  for (const auto& [figures, holder, line, library_line, seconds] : sites) {
    list.push_back({{"site", site_name(figures.site)},
                    {"holder", holder},
                    {"line", line},
                    {"library_line", library_line.empty() ? Json() : Json(library_line)},
                    {"device", figures.device},
                    {"bytes", figures.bytes},
                    {"steps", figures.steps},
                    {"bytes_per_step", figures.bytes_per_step},
                    {"bytes_per_second", figures.bytes_per_second},
                    {"seconds_until_full", seconds ? Json(*seconds) : Json()}});
  }
  return list;
}

}  // namespace vramguard::cli
