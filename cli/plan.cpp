#include "planner/mpm/plan.hpp"

#include <unistd.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/launch.hpp"
#include "cli/machine.hpp"
#include "cli/render/json.hpp"
#include "common/format.hpp"
#include "common/text.hpp"
#include "planner/mpm/rate_file.hpp"

namespace vramguard::cli {
namespace {

constexpr int kRefused = 3;

struct PlanOptions {
  std::optional<std::string> particles;
  std::string worlds = "1";
  std::optional<std::string> free;
  std::optional<std::string> scene;
  int device = 0;
  bool body = false;
  bool eager = false;
  bool forget = false;
  bool list = false;
  bool json = false;
};

Result<int64_t> parse_number(std::string_view flag, std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end()) return number;
  return Error{
      formatted("{} '{}': {}", flag, printable(text),
                error == std::errc::result_out_of_range ? "the count overflows" : "expected a whole number")};
}

int forget(const PlanOptions& options, const mpm::RateFile& file) {
  const auto gone = file.forget(options.scene.value_or(""));
  if (!gone) return fail(gone.error());
  if (options.json) {
    print_json({{"format", 1}, {"forgotten", *gone}});
  } else {
    print_formatted("forgot {}\n", count_of(*gone, "measurement"));
  }
  return 0;
}

int list(const PlanOptions& options, const mpm::RateFile& file) {
  Json samples = Json::array();
  for (const mpm::Sample& one : options.scene ? file.read(*options.scene) : file.read()) {
    samples.push_back({{"scene", one.scene},
                       {"mode", name_of(one.mode)},
                       {"particles", one.particles},
                       {"bytes", one.bytes}});
    if (options.json) continue;
    print_formatted("{:<6} {:>10} particles {:>10} {:>6} bytes each  {}\n", name_of(one.mode), one.particles,
                    format_size(one.bytes), one.bytes / one.particles, printable(one.scene));
  }
  if (options.json) print_json({{"format", 1}, {"measurements", samples}});
  if (!options.json && samples.empty()) print_formatted("nothing is measured\n");
  return 0;
}

void print(const PlanOptions& options, const mpm::Plan& plan, bool is_checked) {
  if (options.json) {
    print_json({{"format", 1},
                {"mode", name_of(plan.mode)},
                {"graph_bytes", plan.graphs.bytes},
                {"eager_bytes", plan.eager.bytes},
                {"graph_basis", name_of(plan.graphs.basis)},
                {"eager_basis", name_of(plan.eager.basis)},
                {"free_bytes", is_checked ? Json(plan.free_bytes) : Json()},
                {"worlds_that_fit", is_checked ? Json(plan.worlds_that_fit) : Json()},
                {"notes", plan.notes},
                {"refusal", plan.refusal.empty() ? Json() : Json(plan.refusal)}});
    return;
  }
  print_formatted("mode    {}\n", name_of(plan.mode));
  for (const auto& [label, estimate] : {std::pair("graphs", plan.graphs), {"eager", plan.eager}}) {
    print_formatted("{:<7} {} ({})\n", label, format_size(estimate.bytes), name_of(estimate.basis));
  }
  if (is_checked)
    print_formatted("free    {}, which fits {}\n", format_size(plan.free_bytes),
                    count_of(plan.worlds_that_fit, "world"));
  for (const std::string& note : plan.notes) print_formatted("{}\n", note);
  if (!plan.refusal.empty()) print_formatted("{}\n", plan.refusal);
}

/// A share in `--free` is of the device, and so needs one, as no `--free` at all does.
Result<uint64_t> free_bytes(const PlanOptions& options, const std::optional<Size>& given) {
  if (given && !given->is_share()) return given->of(0);
  auto machine = Machine::open();
  if (!machine) return Error{machine.error().message + ", and --free SIZE plans without one"};
  if (const auto result = (*machine)->check_device(options.device); result.failed()) return result.error();
  const auto room = (*machine)->measure(options.device);
  if (!room) return room.error();
  return given ? given->of(room->total) : room->usable;
}

int plan(const PlanOptions& options, const Settings& settings, const mpm::RateFile& file) {
  if (!options.particles) return fail({"plan needs --particles N, or --list or --forget"}, kUsageError);
  const auto particles = parse_number("--particles", *options.particles);
  const auto worlds = parse_number("--worlds", options.worlds);
  if (!particles || !worlds) return fail(particles ? worlds.error() : particles.error(), kUsageError);
  std::optional<Size> given;
  if (options.free) {
    const auto size = parse_size(*options.free);
    if (!size)
      return fail({"--free '" + printable(*options.free) + "': " + size.error().message}, kUsageError);
    given = *size;
  }
  const mpm::Scene scene{*particles, *worlds, options.body, !options.eager};
  const auto samples = file.read(options.scene.value_or(""));
  auto plan = mpm::make_plan(scene, samples, std::nullopt);
  if (!plan) return fail(plan.error(), kUsageError);
  if (settings.memory_check) {
    const auto free = free_bytes(options, given);
    if (!free) return fail(free.error());
    plan = mpm::make_plan(scene, samples, *free);
  } else {
    (*plan).notes.emplace_back("not checked: ALLOY_MPM_MEMORY_CHECK is off");
  }
  if (options.scene && samples.empty())
    say("warning: nothing is measured for '" + *options.scene + "'; --list shows what is");
  print(options, *plan, settings.memory_check);
  return plan->mode == mpm::Mode::refused ? kRefused : 0;
}

int act(const PlanOptions& options) {
  const auto named = options.scene ? mpm::check_scene_name(*options.scene) : Result<void>();
  if (named.failed()) return fail({"--scene: " + named.error().message}, kUsageError);
  const Settings settings = load_settings(environ).settings;
  const mpm::RateFile file(settings.cache_folder, {settings.log_level, settings.log_file});
  if (options.forget) return forget(options, file);
  return options.list ? list(options, file) : plan(options, settings, file);
}

}  // namespace

Action declare_plan(Flags flags) {
  auto options = std::make_shared<PlanOptions>();
  flags.add({"--particles", "N"}, options->particles, "Particles in each world");
  flags.add({"--worlds", "W"}, options->worlds, "Worlds (1)");
  flags.add_switch("--body", options->body, "The scene has a body, however distant");
  flags.add_switch("--eager", options->eager, "Graphs are not wanted");
  flags.add({"--free", "SIZE"}, options->free, "Plan for this much free memory, and not the device's");
  flags.add({"--device", "N"}, options->device, "The device's number (0)");
  flags.add({"--scene", "NAME"}, options->scene, "Use, list or forget what was measured for this scene");
  flags.add_switch("--list", options->list, "List the measured rates");
  flags.add_switch("--forget", options->forget, "Clear the measured rates");
  flags.add_switch("--json", options->json, "Print JSON");
  flags.exclude("--list", "--particles");
  flags.exclude("--forget", "--particles");
  flags.exclude("--forget", "--list");
  auto launch = std::make_shared<Launch>(flags, Words{"--no-check", "--floor", "--limit", "--sim"});
  return [launch, options](const Words& /*program*/) {
    return launch->with_settings([&] { return act(*options); });
  };
}

}  // namespace vramguard::cli
