#include "cli/render/sweep.hpp"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "common/format.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

constexpr size_t kBarWidth = 30;

std::string details_of(const SweptSite& site) {
  const Grade& grade = site.grade;
  return formatted("  Why: {}\n  Stack:\n{}{}  Reproduce: {}\n", grade.reason, site.view.indented_stack(),
                   grade.last_errors.empty() ? "" : "  Its last errors:\n" + grade.last_errors,
                   site.reproduce);
}

std::string xml(const std::string& text) {
  // Through JSON and back, which repairs what is not UTF-8.
  const auto valid =
      Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace)).get<std::string>();
  std::string escaped;
  for (size_t i = 0; i < valid.size(); ++i) {
    const std::string_view rest = std::string_view(valid).substr(i);
    if (rest.starts_with("\uFFFE") || rest.starts_with("\uFFFF")) {  // XML has no way to write these two.
      escaped += "\uFFFD";
      i += 2;
    } else if (std::string_view("<>&\"").find(rest[0]) != std::string_view::npos) {
      escaped += formatted("&#{};", static_cast<int>(rest[0]));
    } else {
      escaped += rest[0] == '\n' ? "\n" : printable(rest.substr(0, 1));
    }
  }
  return escaped;
}

}  // namespace

size_t Sweep::count(Outcome outcome) const {
  return static_cast<size_t>(
      std::ranges::count(sites, outcome, [](const SweptSite& site) { return site.grade.outcome; }));
}

size_t Sweep::bad_count() const {
  return static_cast<size_t>(
      std::ranges::count_if(sites, [](const SweptSite& site) { return site.grade.is_bad(); }));
}

std::string sweep_as_text(const Sweep& sweep) {
  std::string text;
  for (const SweptSite& site : sweep.sites) {
    if (site.grade.is_bad() || site.grade.outcome == Outcome::not_reached)
      text += formatted("{}: {}\n", site.grade.name(), site.view.title());
    if (site.grade.is_bad()) text += details_of(site) + "\n";
  }
  text += formatted("{} site{}{}", sweep.sites.size(), sweep.sites.size() == 1 ? "" : "s",
                    sweep.is_simulated ? ", on the simulated driver" : "");
  const char* separator = ":";
  for (size_t outcome = 0; outcome < kOutcomeNames.size(); ++outcome) {
    const size_t count = sweep.count(static_cast<Outcome>(outcome));
    if (count > 0)
      text += formatted("{} {} {}", std::exchange(separator, ","), count, kOutcomeNames.at(outcome));
  }
  return text + "\n";
}

Json sweep_as_json(const Sweep& sweep) {
  Json json{{"format", 1},
            {"command", sweep.command},
            {"simulated", sweep.is_simulated},
            {"output_varies", sweep.variation.has_value()},
            {"sites", Json::array()},
            {"not_reached", Json::array()}};
  for (const SweptSite& site : sweep.sites) {
    Json one = site.view.json();
    const bool was_reached = site.grade.outcome != Outcome::not_reached;
    if (was_reached) one["outcome"] = site.grade.name();
    one.update({{"reason", site.grade.reason},
                {"seconds", site.grade.duration.count()},
                {"reproduce", site.reproduce}});
    json[was_reached ? "sites" : "not_reached"].push_back(std::move(one));
  }
  return json;
}

std::string sweep_as_junit(const Sweep& sweep) {
  std::string text = formatted(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "<testsuite name=\"vramguard sweep{}: {}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n",
      sweep.is_simulated ? " (simulated)" : "", xml(command_line(sweep.command)), sweep.sites.size(),
      sweep.bad_count(), sweep.count(Outcome::not_reached));
  if (sweep.variation) {
    text += formatted("<properties><property name=\"output_varies\" value=\"{}\"/></properties>\n",
                      xml(*sweep.variation));
  }
  for (const SweptSite& site : sweep.sites) {
    const Grade& grade = site.grade;
    text += formatted(R"(<testcase classname="{}" name="{}" time="{:.3f}">)", xml(site.view.holder),
                      xml(site.view.title()), grade.duration.count());
    if (grade.is_bad()) {
      text += formatted(R"(<failure type="{0}" message="{0}: {1}">{2}</failure>)", grade.name(),
                        xml(grade.reason), xml(details_of(site)));
    } else if (grade.outcome == Outcome::not_reached) {
      text += formatted(R"(<skipped message="{}"/>)", xml(grade.reason));
    } else {
      text += formatted("<system-out>{}</system-out>", grade.name());
    }
    text += "</testcase>\n";
  }
  return text + "</testsuite>\n</testsuites>\n";
}

void show_progress(size_t done, size_t all, size_t bad) {
  const size_t filled = kBarWidth * done / all;
  const std::string bar = formatted("[{}{}] {}/{} sites, {} bad", std::string(filled, '#'),
                                    std::string(kBarWidth - filled, '.'), done, all, bad);
  if (isatty(STDERR_FILENO) != 0) {
    std::cerr << '\r' << bar << (done == all ? "\n" : "");
  } else if (done > 0 && 10 * done / all != 10 * (done - 1) / all) {
    std::cerr << bar << '\n';
  }
}

}  // namespace vramguard::cli
