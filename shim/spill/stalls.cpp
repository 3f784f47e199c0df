#include "shim/spill/stalls.hpp"

#include "common/poll.hpp"
#include "cuda/scopes.hpp"

namespace vramguard::spill {
namespace {

using namespace std::chrono_literals;

/// It doubles each time that it runs out, since the work may only be long.
constexpr std::chrono::milliseconds kPatience = 1s;
constexpr int kMostDoublings = 3;

}  // namespace

void Stalls::add_context(CUcontext context) {
  const std::scoped_lock lock(contexts_mutex_);
  created_.push_back(context);
}

void Stalls::remove_context(CUcontext context) {
  const std::scoped_lock lock(contexts_mutex_);
  std::erase(created_, context);
}

void Stalls::leave(CUcontext context) {
  fences_.remove_if([&](const Fence& fence) { return fence.context == context; });
  polled_fences_.clear();  // The context may live on, so they are all recorded again.
  polled_drains_ = 0;
}

std::vector<CUcontext> Stalls::contexts() {
  std::vector<CUcontext> all;
  for (CUdevice device = 0, count = driver_.device_count(); device < count; ++device) {
    if (CUcontext primary = driver_.primary_context(device)) all.push_back(primary);
  }
  const std::scoped_lock lock(contexts_mutex_);
  all.insert(all.end(), created_.begin(), created_.end());
  return all;
}

bool Stalls::record(Fences& fences) {
  return std::ranges::all_of(contexts(), [&](CUcontext context) {
    const InContext current(driver_, context);
    if (fences.emplace_back(driver_, context).event.record_all(context) == CUDA_SUCCESS) return true;
    fences.clear();
    return false;
  });
}

bool Stalls::have_passed(Fences& fences) {
  fences.remove_if([](const Fence& fence) { return fence.event.has_passed(); });
  return fences.empty();
}

uint64_t Stalls::request_drain() {
  is_drain_requested_.store(true);
  return ++requested_drains_;
}

void Stalls::poll_drain() {
  if (polled_drains_ <= drains_ && drains_ < requested_drains_) {
    polled_fences_.clear();
    const Gate::Closure closure(gate);  // Meanwhile no capture begins, and no context ends.
    if (!closure.nobody_is_inside() || captures_.any() || !record(polled_fences_)) return;
    polled_drains_ = requested_drains_;
  }
  if (have_passed(polled_fences_)) drains_ = std::max(drains_, polled_drains_);
  is_drain_requested_.store(drains_ < requested_drains_);
}

bool Stalls::are_possible() {
  return !are_forbidden_.load() && !captures_.any() && Clock::now() >= resting_until_ && have_passed(fences_);
}

// A stall closes the gate before it reads the flag. So either it sees the flag, or the pass waits for it.
bool Stalls::forbid() {
  const bool is_first = !are_forbidden_.exchange(true);
  const Gate::Pass pass(gate);
  return is_first;
}

// A program whose kernels always wait for one another loses an ever smaller share of its time.
void Stalls::back_off() {
  resting_until_ = Clock::now() + kPatience * ((1 << (2 * std::min(given_up_, kMostDoublings))) - 1);
  ++given_up_;
}

bool Stalls::run(FunctionRef<void()> moves, Urgency urgency) {
  if (urgency == Urgency::last_resort ? captures_.any() : !are_possible()) return false;
  before_stall_();
  const Gate::Closure closure(gate);
  if (are_forbidden_.load()) return false;
  const Clock::time_point start = Clock::now();
  const auto patience = kPatience * (1 << std::min(given_up_, kMostDoublings));
  const auto in_time = [&](auto condition) {
    if (poll_until(patience, condition, 20us)) return true;
    lost += Clock::now() - start;
    back_off();
    return false;
  };
  if (!in_time([&] { return closure.nobody_is_inside(); }) || captures_.any() || !record(fences_) ||
      !in_time([&] { return have_passed(fences_); })) {
    return false;
  }
  given_up_ = 0;
  drains_ = requested_drains_;
  const Clock::time_point drained = Clock::now();
  moves();
  lost += Clock::now() - drained;
  return true;
}

}  // namespace vramguard::spill
