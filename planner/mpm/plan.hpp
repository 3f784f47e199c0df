// Whether an implicit-MPM scene runs as graphs, runs eagerly, or is refused.
#pragma once

#include <optional>

#include "common/result.hpp"
#include "planner/mpm/curve.hpp"

namespace vramguard::mpm {

struct Scene {
  int64_t particles = 0;  ///< In each world, or in all if `is_total`.
  int64_t worlds = 1;
  bool has_body = false;
  bool wants_graphs = true;
  bool is_total = false;
};

struct Estimate {
  uint64_t bytes = 0;
  Basis basis = Basis::standard;
};

struct Plan {
  Mode mode = Mode::graphs;
  Estimate graphs;
  Estimate eager;
  /// The least free memory with which an eager step is worth trying, after a graph has failed.
  uint64_t scratch_bytes = 0;
  uint64_t needed_bytes = 0;  ///< In the mode chosen, or in the smallest that was refused.
  uint64_t free_bytes = 0;
  uint64_t worlds_that_fit = 0;
  std::vector<std::string> notes;
  std::string refusal;
};

/// `samples` are this scene's own. Without `free_bytes` nothing is checked, and the mode is the one asked
/// for.
Result<Plan> make_plan(const Scene& scene, std::span<const Sample> samples,
                       std::optional<uint64_t> free_bytes);

/// For a program that has chosen its mode, and did not ask for a plan. It is never refused: the material's
/// shape is not part of a scene, so an earlier run may have needed any amount more than this one will.
/// Earlier runs that point to more than `free_bytes` leave a note, and the default rates say nothing.
/// `free_bytes` counts what its solver holds already.
Result<Plan> admit(const Scene& scene, std::span<const Sample> samples, uint64_t free_bytes);

/// Says what would fit in `free_bytes`, for a scene that has really run out of memory with that much free.
/// For the mode that the scene wanted, the size that it names is always smaller than the scene's own.
Result<std::string> advise(const Scene& scene, std::span<const Sample> samples, uint64_t free_bytes);

}  // namespace vramguard::mpm
