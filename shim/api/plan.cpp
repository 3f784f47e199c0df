// The C API: the MPM plan.
#include "planner/mpm/plan.hpp"

#include <unistd.h>

#include <cstring>

#include "shim/api/boundary.hpp"
#include "shim/core/core.hpp"

using namespace vramguard;

namespace {

void write_text(std::span<char> field, std::string_view text) {
  field[text.copy(field.data(), field.size() - 1)] = '\0';
}

Result<vramguard_plan_t> answer(const vramguard_scene_t& asked) {
  const auto has = [&](uint32_t flag) { return (asked.flags & flag) != 0; };
  const mpm::Scene scene{asked.particles, asked.worlds, has(VRAMGUARD_SCENE_BODY),
                         !has(VRAMGUARD_SCENE_EAGER), has(VRAMGUARD_SCENE_TOTAL)};
  if (asked.free_bytes < -1)
    return Error{"free bytes must be 0 or more, not " + std::to_string(asked.free_bytes)};
  const auto named = asked.name != nullptr ? mpm::check_scene_name(asked.name) : Result<void>();
  if (named.failed()) return named.error();

  const Log& log = config().log;
  // A program may set the switch after it has begun.
  const Settings settings = load_settings(environ).settings;
  const auto samples =
      mpm::RateFile(settings.cache_folder, log).read(asked.name != nullptr ? asked.name : "");
  // A program that asked for no plan, and for spill, is meant to go on where the device is too small.
  const Core* own = core_if_made();
  const bool spills = has(VRAMGUARD_SCENE_UNASKED) && own != nullptr && own->spill != nullptr &&
                      own->spill->devices.works_anywhere();
  const auto free = settings.memory_check && asked.free_bytes >= 0 && !spills
                        ? std::optional<uint64_t>(asked.free_bytes)
                        : std::nullopt;
  const auto plan = free && has(VRAMGUARD_SCENE_UNASKED) ? mpm::admit(scene, samples, *free)
                                                         : mpm::make_plan(scene, samples, free);
  if (!plan) return plan.error();

  vramguard_plan_t result{.mode = static_cast<int32_t>(plan->mode),
                          .is_checked = settings.memory_check ? 1 : 0,
                          .graph_basis = static_cast<int32_t>(plan->graphs.basis),
                          .eager_basis = static_cast<int32_t>(plan->eager.basis),
                          .graph_bytes = plan->graphs.bytes,
                          .eager_bytes = plan->eager.bytes,
                          .scratch_bytes = plan->scratch_bytes,
                          .needed_bytes = plan->needed_bytes,
                          .worlds_that_fit = plan->worlds_that_fit};
  std::string notes;
  for (const std::string& note : plan->notes) notes += note + "\n";
  write_text(result.notes, notes);
  if (plan->mode == mpm::Mode::refused) {
    write_text(result.message, plan->refusal);
  } else if (free) {
    write_text(result.message, *mpm::advise(scene, samples, *free));  // The plan has checked the scene.
  }
  return result;
}

}  // namespace

int vramguard_plan(const vramguard_scene_t* scene, size_t scene_size, vramguard_plan_t* plan,
                   size_t plan_size) {
  if (scene == nullptr || plan == nullptr) return -1;
  return catch_or(-1, [&] {
    vramguard_scene_t asked{};
    std::memcpy(&asked, scene, std::min(scene_size, sizeof asked));
    const auto result = answer(asked);
    vramguard_plan_t whole = result ? *result : vramguard_plan_t{.mode = VRAMGUARD_REFUSED};
    if (!result) write_text(whole.message, result.error().message);
    copy_struct_out(whole, plan, plan_size);
    return result ? 0 : -1;
  });
}
