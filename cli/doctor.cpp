#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/doctor/checks.hpp"
#include "cli/launch.hpp"
#include "cli/render/json.hpp"
#include "common/format.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

struct DoctorOptions {
  std::optional<std::string> python;
  Seconds timeout{120};
  bool json = false;
};

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 4> kNames{"ok", "note", "warning", "failure"};
  return kNames.at(static_cast<size_t>(verdict));
}

/// vramguard is usable if at least one device is.
bool is_usable(const std::vector<Finding>& findings) {
  const auto has_failed = [&](std::optional<int> device) {
    return std::ranges::any_of(findings, [&](const Finding& one) {
      return one.device == device && one.verdict == Verdict::failure;
    });
  };
  return !has_failed(std::nullopt) && std::ranges::any_of(findings, [&](const Finding& one) {
    return one.device && !has_failed(one.device);
  });
}

void print_text(const std::vector<Finding>& findings, bool is_simulated) {
  for (const Finding& one : findings) {
    const std::string subject = !one.device             ? one.check
                                : one.check == "device" ? formatted("cuda:{}", *one.device)
                                                        : "  " + one.check;
    print_formatted("{:<9}{:<16}{}\n", name_of(one.verdict), subject, printable(one.summary));
    if (!one.advice.empty()) print_formatted("{:<25}{}\n", "", printable(one.advice));
  }
  print_formatted("vramguard is {}usable {}.\n", is_usable(findings) ? "" : "not ",
                  is_simulated ? "on the simulated driver" : "here");
}

Json as_json(const std::vector<Finding>& findings, bool is_simulated) {
  Json checks = Json::array();
  for (const Finding& one : findings) {
    checks.push_back({{"check", one.check},
                      {"device", one.device ? Json(*one.device) : Json()},
                      {"verdict", name_of(one.verdict)},
                      {"summary", one.summary},
                      {"advice", one.advice.empty() ? Json() : Json(one.advice)}});
  }
  return {{"format", 1}, {"usable", is_usable(findings)}, {"simulated", is_simulated}, {"checks", checks}};
}

int examine(const DoctorOptions& options) {
  std::vector<Finding> findings{check_shim(options.timeout), check_host(load_settings(environ).settings)};
  const DriverFindings driver = check_driver(options.timeout);
  findings.insert(findings.end(), driver.findings.begin(), driver.findings.end());
  if (const auto python = check_python(options.python, options.timeout)) findings.push_back(*python);
  findings.push_back(check_warp(options.python, options.timeout));
  if (options.json) {
    print_json(as_json(findings, driver.is_simulated));
  } else {
    print_text(findings, driver.is_simulated);
  }
  return is_usable(findings) ? 0 : 1;
}

}  // namespace

Action declare_doctor(Flags flags) {
  auto launch = std::make_shared<Launch>(flags, Words{"--floor", "--limit", "--sim"});
  auto options = std::make_shared<DoctorOptions>();
  flags.add({"--python", "PROGRAM"}, options->python, "The Python that is checked, with its Warp (python3)");
  flags.add_seconds(
      "--timeout", [options](double seconds) { options->timeout = Seconds(seconds); },
      "The longest that each check may take (120)");
  flags.add_switch("--json", options->json, "Print JSON");
  return [launch, options](const Words& /*program*/) {
    if (const auto status = answer_shim_check()) return *status;
    return launch->with_settings([&] { return examine(*options); });
  };
}

}  // namespace vramguard::cli
