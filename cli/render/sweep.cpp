#include "cli/render/sweep.hpp"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "common/format.hpp"
#include "record/secrets.hpp"

namespace vramguard::cli {
namespace {

constexpr size_t kBarWidth = 30;

std::string details_of(const SweptSite& site) {
  const Grade& grade = site.grade;
  return formatted("  Why: {}\n  Stack:\n{}{}  Reproduce: {}\n", grade.reason, site.view.indented_stack(),
                   grade.last_errors.empty() ? "" : "  Its last errors:\n" + grade.last_errors,
                   site.reproduce);
}

/// By line, since a budget may leave out hundreds of sites.
std::string describe_left_out(const Sweep& sweep) {
  std::map<std::string, std::pair<size_t, size_t>> by_line;  // Left out, and all.
  for (const SweptSite& site : sweep.sites) {
    auto& [left_out, all] = by_line[site.view.line];
    left_out += site.grade.outcome == Outcome::left_out ? 1 : 0;
    ++all;
  }
  std::string text;
  for (const auto& [line, counts] : by_line) {
    if (counts.first > 0)
      text += formatted("left-out: {} of {} at {}\n", counts.first, count_of(counts.second, "site"), line);
  }
  return text;
}

std::string describe_comparison(const Sweep& sweep) {
  if (!sweep.has_compared_something()) return "Compared: nothing\n";
  const std::vector<std::string>& files = sweep.files_compared;
  const std::string output = "Compared: " + count_of(sweep.lines_compared, "line") + " of standard output";
  if (files.empty()) return output + ", and no file\n";
  return formatted("{}, and {}\n", output,
                   files.size() == 1 ? "'" + printable(files.front()) + "'" : count_of(files.size(), "file"));
}

std::string xml(const std::string& text) {
  const std::string valid = as_utf8(text);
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

/// For what is passed on. Whatever quotes the program may quote its secrets.
Sweep without_secrets(Sweep sweep) {
  const auto mask = [&](std::string& text) { text = mask_secrets_of(sweep.command, text); };
  for (SweptSite& site : sweep.sites) {
    mask(site.grade.reason);
    mask(site.grade.last_errors);
    site.reproduce = site.reproduce_masked;
  }
  if (sweep.variation) mask(*sweep.variation);
  std::ranges::for_each(sweep.errors, mask);
  std::ranges::for_each(sweep.files_compared, mask);
  sweep.command = mask_secrets(sweep.command);
  return sweep;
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
  text += describe_left_out(sweep) + describe_comparison(sweep);
  text += count_of(sweep.sites.size(), "site") + (sweep.is_simulated ? ", on the simulated driver" : "");
  const char* separator = ":";
  for (size_t outcome = 0; outcome < kOutcomeNames.size(); ++outcome) {
    const size_t count = sweep.count(static_cast<Outcome>(outcome));
    if (count > 0)
      text += formatted("{} {} {}", std::exchange(separator, ","), count, kOutcomeNames.at(outcome));
  }
  return text + "\n";
}

Json sweep_as_json(const Sweep& unmasked) {
  const Sweep sweep = without_secrets(unmasked);
  Json json{{"format", 1},
            {"command", sweep.command},
            {"simulated", sweep.is_simulated},
            {"output_varies", sweep.variation.has_value()},
            {"compared", {{"lines", sweep.lines_compared}, {"files", sweep.files_compared}}},
            {"errors", sweep.errors},
            {"sites", Json::array()},
            {"not_reached", Json::array()},
            {"left_out", Json::array()}};
  for (const SweptSite& site : sweep.sites) {
    Json one = site.view.json();
    const char* untested = site.grade.outcome == Outcome::left_out ? "left_out" : "not_reached";
    if (!site.grade.is_untested()) one["outcome"] = site.grade.name();
    one.update({{"reason", site.grade.reason},
                {"seconds", site.grade.duration.count()},
                {"reproduce", site.reproduce}});
    json[site.grade.is_untested() ? untested : "sites"].push_back(std::move(one));
  }
  return json;
}

std::string sweep_as_junit(const Sweep& unmasked) {
  const Sweep sweep = without_secrets(unmasked);
  std::string text = formatted(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "<testsuite name=\"vramguard sweep{}: {}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" "
      "skipped=\"{}\">\n",
      sweep.is_simulated ? " (simulated)" : "", xml(command_line(sweep.command)),
      sweep.sites.size() + sweep.errors.size(), sweep.bad_count(), sweep.errors.size(),
      sweep.count(Outcome::not_reached) + sweep.count(Outcome::left_out));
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
    } else if (grade.is_untested()) {
      text += formatted(R"(<skipped message="{}"/>)", xml(grade.reason));
    } else {
      text += formatted("<system-out>{}</system-out>", grade.name());
    }
    text += "</testcase>\n";
  }
  for (const std::string& error : sweep.errors) {
    text +=
        formatted(R"(<testcase classname="sweep" name="the sweep itself"><error message="{}"/></testcase>{})",
                  xml(error), '\n');
  }
  return text + "</testsuite>\n</testsuites>\n";
}

void show_progress(size_t done, size_t all, size_t bad) {
  const size_t filled = kBarWidth * done / all;
  const std::string bar = formatted("[{}{}] {}/{} sites, {} bad", std::string(filled, '#'),
                                    std::string(kBarWidth - filled, '.'), done, all, bad);
  if (isatty(STDERR_FILENO) != 0) {
    std::cerr << '\r' << bar;
  } else if (done > 0 && 10 * done / all != 10 * (done - 1) / all) {
    std::cerr << bar << '\n';
  }
}

void end_progress() {
  if (isatty(STDERR_FILENO) != 0) std::cerr << '\n';
}

}  // namespace vramguard::cli
