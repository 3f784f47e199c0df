#include "shim/spill/kernel_costs.hpp"

#include <algorithm>

#include "common/hash.hpp"

namespace vramguard::spill {

constexpr uint32_t kTimingsOnDevice = 3;  // The first may include loading the code.
constexpr uint32_t kRetimeEvery = 32;     // What a kernel touches can depend on its data.
constexpr size_t kMostRemembered = 65536;

std::optional<float> KernelCosts::loss(uint64_t kernel, uint32_t offset) const {
  const std::scoped_lock lock(mutex_);
  const auto known = losses_.find(mix(kernel, offset));
  return known != losses_.end() ? std::optional(known->second) : std::nullopt;
}

std::optional<float> KernelCosts::seconds(uint64_t kernel) const {
  const std::scoped_lock lock(mutex_);
  const auto known = kernels_.find(kernel);
  return known != kernels_.end() ? known->second.seconds : std::nullopt;
}

bool KernelCosts::has_untried(uint64_t kernel, std::span<const Absence> absences) const {
  return std::ranges::any_of(
      absences, [&](const Absence& absence) { return !losses_.contains(mix(kernel, absence.offset)); });
}

bool KernelCosts::deserves_trial(uint64_t kernel, std::span<const Absence> absences,
                                 double seconds_per_swap) {
  const std::scoped_lock lock(mutex_);
  if (!has_untried(kernel, absences)) return false;
  const Kernel& known = kernels_[kernel];
  size_t extents = 0;
  for (const Absence& absence : absences) extents += absence.extents;
  return !known.is_being_timed && known.seconds &&
         *known.seconds < seconds_per_swap * static_cast<double>(extents);
}

bool KernelCosts::starts_timing(uint64_t kernel, std::span<const Absence> absences) {
  const std::scoped_lock lock(mutex_);
  Kernel& known = kernels_[kernel];
  if (known.is_being_timed) return false;
  known.is_being_timed = absences.empty()
                             ? known.launches_on_device < kTimingsOnDevice
                             : has_untried(kernel, absences) || ++known.launches_in_place % kRetimeEvery == 0;
  if (known.is_being_timed && absences.empty()) ++known.launches_on_device;
  return known.is_being_timed;
}

void KernelCosts::add(uint64_t kernel, std::unique_ptr<Timing> recorded_or_null) {
  const std::scoped_lock lock(mutex_);
  if (recorded_or_null != nullptr) {
    running_.push_back(std::move(recorded_or_null));
  } else {
    kernels_[kernel].is_being_timed = false;
  }
}

// Each absent argument is charged with the whole loss, which errs towards moving.
void KernelCosts::learn(const Timing& timing, float seconds) {
  Kernel& known = kernels_[timing.kernel];
  known.is_being_timed = false;
  if (seconds < 0) return;
  if (timing.absences.empty()) known.seconds = std::min(seconds, known.seconds.value_or(seconds));
  const float lost = std::max(seconds - known.seconds.value_or(0), seconds / 2);
  for (const Absence& absence : timing.absences)
    losses_[mix(timing.kernel, absence.offset)] = lost / static_cast<float>(absence.extents);
}

void KernelCosts::collect() {
  std::list<std::unique_ptr<Timing>> mine;  // Their events are asked, and destroyed, without the lock.
  std::unique_lock lock(mutex_);
  mine.swap(running_);
  lock.unlock();
  for (; !mine.empty() && mine.front()->end.has_passed(); mine.pop_front()) {
    const float seconds = mine.front()->end.seconds_since(mine.front()->start);
    const std::scoped_lock learning(mutex_);
    learn(*mine.front(), seconds);
  }
  lock.lock();
  running_.splice(running_.begin(), mine);
  if (kernels_.size() + losses_.size() <= kMostRemembered) return;
  kernels_.clear();
  losses_.clear();
}

void KernelCosts::leave(CUcontext context) {
  std::list<std::unique_ptr<Timing>> ending;
  const std::scoped_lock lock(mutex_);
  for (auto next = running_.begin(); next != running_.end();) {
    const auto timing = next++;
    if ((*timing)->context != context) continue;
    kernels_[(*timing)->kernel].is_being_timed = false;
    ending.splice(ending.end(), running_, timing);
  }
}

}  // namespace vramguard::spill
