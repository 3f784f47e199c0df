#include "planner/mpm/plan.hpp"

#include "common/format.hpp"
#include "common/sizes.hpp"
#include "common/text.hpp"

namespace vramguard::mpm {
namespace {

// Bytes for each particle, beyond the model and its states. Newton sizes its collider matrix by the reserved
// grid with no test of distance, so a body costs the same wherever it is.
constexpr uint64_t kGraphRateWithBody = 32'000;
constexpr uint64_t kGraphRate = 12'000;
constexpr uint64_t kEagerRate = 3'000;
constexpr uint64_t kScratchRate = 1'000;

constexpr int64_t kMostWorldsWithBody = 64;

struct Sizing {
  uint64_t total;
  uint64_t per_world;
  Curve graphs;
  Curve eager;

  const Curve& of(Mode mode) const { return mode == Mode::graphs ? graphs : eager; }
};

Result<Sizing> size_up(const Scene& scene, std::span<const Sample> samples) {
  if (scene.particles <= 0) return Error{formatted("particles must be 1 or more, not {}", scene.particles)};
  if (scene.worlds <= 0) return Error{formatted("worlds must be 1 or more, not {}", scene.worlds)};
  const auto particles = static_cast<uint64_t>(scene.particles);
  const auto worlds = static_cast<uint64_t>(scene.worlds);
  uint64_t total = particles;
  if ((!scene.is_total && __builtin_mul_overflow(particles, worlds, &total)) ||
      total > INT64_MAX / kGraphRateWithBody) {
    return Error{
        formatted("{} particles in {} overflow a count of bytes", particles, count_of(worlds, "world"))};
  }
  return Sizing{total, (total + worlds - 1) / worlds,
                Curve(samples, Mode::graphs, scene.has_body ? kGraphRateWithBody : kGraphRate),
                Curve(samples, Mode::eager, kEagerRate)};
}

Plan estimate(const Scene& scene, const Sizing& sizing) {
  Plan plan{.mode = scene.wants_graphs ? Mode::graphs : Mode::eager,
            .graphs = {sizing.graphs.predict(sizing.total), sizing.graphs.basis(sizing.total)},
            .eager = {sizing.eager.predict(sizing.total), sizing.eager.basis(sizing.total)},
            .scratch_bytes = sizing.total * kScratchRate};
  plan.needed_bytes = scene.wants_graphs ? plan.graphs.bytes : plan.eager.bytes;
  return plan;
}

std::string describe(const Estimate& estimate) {
  return formatted("{} ({})", format_size(estimate.bytes),
                   estimate.basis == Basis::standard ? "default rate" : name_of(estimate.basis));
}

std::string subject(const Scene& scene, const Sizing& sizing) {
  return formatted("{} MPM particles{}", sizing.total,
                   scene.worlds > 1 ? formatted(" in {} worlds", scene.worlds) : "");
}

std::string what_fits(const Scene& scene, const Plan& plan, uint64_t particles) {
  const uint64_t worlds = plan.worlds_that_fit;
  if (worlds > 0) return count_of(worlds, "world") + " would fit. Use fewer worlds or a coarser spacing";
  if (particles == 0) return "No size is known to fit. Use far fewer particles";
  return formatted("{}{} particles would fit. Use a coarser spacing",
                   scene.worlds > 1 ? "No whole world, but " : "", particles);
}

constexpr const char* kOtherWays = "or free device memory; ALLOY_MPM_MEMORY_CHECK=off skips this check.";

/// The particles that fit in `bytes`, with room for the fixed part where only the default rate is known.
uint64_t particles_to_advise(const Curve& curve, uint64_t bytes) {
  const bool is_default = curve.basis(1) == Basis::standard;
  return curve.particles_that_fit(less_or_zero(bytes, is_default ? curve.most_fixed_bytes() : 0));
}

/// In whole worlds, where the scene has several and one fits.
std::string describe_part(const Scene& scene, const Sizing& sizing, uint64_t particles) {
  if (const uint64_t worlds = particles / sizing.per_world; scene.worlds > 1 && worlds > 0)
    return formatted("{} of its {} worlds", worlds, scene.worlds);
  return formatted("{} particles", particles);
}

std::string describe_fit(const Scene& scene, const Sizing& sizing, uint64_t particles) {
  if (particles == 0) return "no size is known to fit";
  if (particles >= sizing.total) return "all of it would fit";
  return formatted("about {} would fit", describe_part(scene, sizing, particles));
}

}  // namespace

Result<Plan> make_plan(const Scene& scene, std::span<const Sample> samples,
                       std::optional<uint64_t> free_bytes) {
  const auto sizing = size_up(scene, samples);
  if (!sizing) return sizing.error();
  Plan plan = estimate(scene, *sizing);
  if (scene.has_body && scene.worlds > kMostWorldsWithBody) {
    plan.notes.push_back(
        formatted("warning: {} worlds with a body: above {}, Newton's sparse grid is known to run out of "
                  "capacity or memory",
                  scene.worlds, kMostWorldsWithBody));
  }
  if (!free_bytes) return plan;

  plan.free_bytes = *free_bytes;
  const uint64_t fitting = std::max(sizing->eager.particles_that_fit(*free_bytes),
                                    scene.wants_graphs ? sizing->graphs.particles_that_fit(*free_bytes) : 0);
  plan.worlds_that_fit = fitting / sizing->per_world;
  if (plan.needed_bytes <= *free_bytes) return plan;

  const std::string free = format_size(*free_bytes);
  plan.needed_bytes = std::min(plan.needed_bytes, plan.eager.bytes);
  if (plan.eager.bytes <= *free_bytes) {
    plan.mode = Mode::eager;
    plan.notes.push_back(formatted("graphs off: they need {} and {} are free; eager needs {}",
                                   describe(plan.graphs), free, describe(plan.eager)));
    return plan;
  }
  plan.mode = Mode::refused;
  plan.refusal = formatted("{} need {} without graphs{}; {} are free.\n  {}, {}", subject(scene, *sizing),
                           describe(plan.eager),
                           scene.wants_graphs ? " and " + describe(plan.graphs) + " with them" : "", free,
                           what_fits(scene, plan, fitting), kOtherWays);
  return plan;
}

Result<Plan> admit(const Scene& scene, std::span<const Sample> samples, uint64_t free_bytes) {
  const auto sizing = size_up(scene, samples);
  if (!sizing) return sizing.error();
  Plan plan = estimate(scene, *sizing);
  const Curve& curve = sizing->of(plan.mode);
  const char* manner = scene.wants_graphs ? "as graphs" : "without graphs";
  plan.free_bytes = free_bytes;
  plan.worlds_that_fit = curve.particles_that_fit(free_bytes) / sizing->per_world;
  if (const uint64_t measured = curve.at_least(sizing->total); measured > free_bytes) {
    plan.notes.push_back(
        formatted("{} may not fit: an earlier run with these settings took {} {}, and {} are free. "
                  "If that was another scene, `vramguard plan --forget` drops the measurement",
                  subject(scene, *sizing), format_size(measured), manner, format_size(free_bytes)));
  } else if (plan.needed_bytes > free_bytes && curve.basis(sizing->total) == Basis::extrapolated) {
    plan.notes.push_back(
        formatted("{} may not fit: other sizes of this scene point to {} {}, and {} are free",
                  subject(scene, *sizing), format_size(plan.needed_bytes), manner, format_size(free_bytes)));
  }
  return plan;
}

Result<std::string> advise(const Scene& scene, std::span<const Sample> samples, uint64_t free_bytes) {
  const auto sizing = size_up(scene, samples);
  if (!sizing) return sizing.error();
  const Plan plan = estimate(scene, *sizing);
  std::string advice =
      formatted("{} are predicted to need {} as graphs and {} without; their solver had {}.\n  {}, ",
                subject(scene, *sizing), describe(plan.graphs), describe(plan.eager), format_size(free_bytes),
                scene.wants_graphs ? "As graphs" : "Without graphs");

  // The failure disproves any rate by which the whole scene fits.
  uint64_t fitting = particles_to_advise(sizing->of(plan.mode), free_bytes);
  if (fitting >= sizing->total) fitting = particles_to_advise(size_up(scene, {})->of(plan.mode), free_bytes);
  if (fitting < sizing->total) {
    advice += describe_fit(scene, *sizing, fitting) + ".";
  } else {
    advice += formatted("it took more than predicted, so no size is sure to fit: try {}.",
                        describe_part(scene, *sizing, (sizing->total + 1) / 2));
  }
  if (scene.wants_graphs) {
    advice += formatted(" Without graphs and their reserved grid, {}.",
                        describe_fit(scene, *sizing, particles_to_advise(sizing->eager, free_bytes)));
  }
  return advice;
}

}  // namespace vramguard::mpm
