// What a launch, a copy or a graph is seen to reach, and its way to placement.
#include <bit>

#include "common/hash.hpp"
#include "shim/spill/spill.hpp"

namespace vramguard::spill {
namespace {

/// One pass over the link, which is half a swap.
constexpr float kOnePass = 0.5F;

/// The body of a conditional node is often a loop's.
constexpr float kRepeatsOfBody = 16;

constexpr uint64_t kCopy = 1;
constexpr uint64_t kGraph = 2;

/// Launches of about one size are taken to touch as much as each other.
uint64_t identity_of(const KernelCall& call) {
  return mix(reinterpret_cast<uintptr_t>(call.function), static_cast<uint64_t>(std::bit_width(call.blocks)));
}

}  // namespace

std::vector<KernelCosts::Absence> Spill::Operands::absences() const {
  std::vector<KernelCosts::Absence> found;
  for (size_t i = 0; i < reaches.size(); ++i) {
    if (const size_t absent = space->absent_in(reaches[i]); absent > 0) found.push_back({offsets[i], absent});
  }
  return found;
}

Spill::Operands Spill::operands_of(const KernelCall& call, Space& space, float unknown_cost) {
  Operands operands{&space};
  const uint64_t kernel = identity_of(call);
  const auto swap = static_cast<float>(space.backing.seconds_per_swap);
  std::vector<CUdeviceptr> seen;
  arguments_.for_each_word(call, [&](uint32_t offset, uint64_t word) {
    if (!space.holds(word) || std::ranges::count(seen, word) > 0) return;
    seen.push_back(word);
    auto reach = space.reach_from(word);
    if (!reach) return;
    const auto loss = costs_.loss(kernel, offset);
    reach->cost = loss ? *loss / swap : unknown_cost;
    operands.reaches.push_back(*reach);
    operands.offsets.push_back(offset);
  });
  return operands;
}

bool Spill::is_captured(CUstream stream) const { return captures_.any() && driver_.is_capturing(stream); }

void Spill::record(Space& space, Space::Reaches reaches, CUstream stream) {
  const auto point = reaches.empty() ? std::nullopt : CapturePoint::of(driver_, stream);
  if (const Recordings::Part* part = point ? recordings_.part_of(*point) : nullptr)
    part->whole->add(space, reaches, part->is_body ? kRepeatsOfBody : 1);
}

Space* Spill::space_to_place_in(CUstream stream) {
  finish_late_frees();
  if (!captures_.any() && !any_is_under_pressure()) return nullptr;
  Space* space = space_on(locator_.device_of(stream));
  return space != nullptr && (space->is_under_pressure() || is_captured(stream)) ? space : nullptr;
}

std::unique_ptr<KernelCosts::Timing> Spill::place(const KernelCall& call, Space& space) {
  const AtWork at_work(*this, space.device, call.stream);
  if (is_captured(call.stream)) {
    record(space, operands_of(call, space, 2 * kOnePass).reaches, call.stream);
    return nullptr;
  }
  space.tend();
  costs_.collect();
  const Operands operands = operands_of(call, space, vmm::kDear);
  if (operands.reaches.empty()) return nullptr;

  const uint64_t kernel = identity_of(call);
  if (costs_.deserves_trial(kernel, operands.absences(), space.backing.seconds_per_swap)) {
    space.note(kernel, operands.reaches);
  } else {
    space.place(kernel, operands.reaches);
  }
  auto absences = operands.absences();
  if (captures_.any() || !costs_.starts_timing(kernel, absences)) return nullptr;
  return std::make_unique<KernelCosts::Timing>(driver_, kernel, std::move(absences));
}

CUresult Spill::launch(const KernelCall& call, Forward forward) {
  Space* space = space_to_place_in(call.stream);
  auto timing = space != nullptr ? place(call, *space) : nullptr;
  if (timing == nullptr) return submit(forward);

  bool is_timed = false;
  const CUresult status = submit([&] {
    const auto mark = [&](Event& event) {
      const RelaxedCapture relaxed(driver_);
      const InContext current(driver_, timing->context);
      return event.record(call.stream) == CUDA_SUCCESS;
    };
    const bool has_started = mark(timing->start);
    const CUresult launched = forward();
    is_timed = has_started && launched == CUDA_SUCCESS && mark(timing->end);
    return launched;
  });
  const uint64_t kernel = timing->kernel;
  const std::scoped_lock lock(mutex_);
  costs_.add(kernel, is_timed ? std::move(timing) : nullptr);
  return status;
}

void Spill::before_copy(std::span<const CUdeviceptr> addresses, size_t bytes, CUstream stream) {
  Space* space = space_to_place_in(stream);
  if (space == nullptr) return;
  const AtWork at_work(*this, space->device, stream);
  std::vector<vmm::Reach> reaches;
  for (const CUdeviceptr address : addresses) {
    auto reach = space->holds(address) ? space->reach_from(address, bytes) : std::nullopt;
    if (!reach) continue;
    reach->cost = kOnePass * static_cast<float>(bytes) / static_cast<float>(reach->count * kExtent);
    reaches.push_back(*reach);
  }
  if (is_captured(stream)) {
    record(*space, reaches, stream);
    return;
  }
  space->tend();
  if (!reaches.empty()) space->place(kCopy, reaches);
}

void Spill::before_graph(CUgraphExec executable, CUstream stream) {
  Space* space = space_to_place_in(stream);
  if (space == nullptr) return;
  const AtWork at_work(*this, space->device, stream);
  const auto recording = recordings_.of(executable);
  const auto reaches =
      recording != nullptr && recording->space == space ? recording->reaches() : std::vector<vmm::Reach>();
  if (is_captured(stream)) {
    record(*space, reaches, stream);
    return;
  }
  space->tend();
  if (!reaches.empty()) space->place(kGraph, reaches);
}

void Spill::with_recordings(FunctionRef<void(Recordings&)> change) {
  const std::scoped_lock lock(mutex_);
  change(recordings_);
}

void Spill::before_code_is_unloaded() {
  const std::scoped_lock lock(mutex_);
  arguments_.forget();
}

}  // namespace vramguard::spill
