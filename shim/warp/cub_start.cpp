#include "shim/warp/cub_start.hpp"

#include "shim/core/core.hpp"
#include "shim/warp/warp_library.hpp"

namespace vramguard::warp {
namespace {

constexpr size_t kRoomForCode = 8 * kMiB;

/// The first kernel takes 64 MiB on an H200. That is reckoned as a share for each thread that can be
/// resident.
constexpr size_t kRoomForEachThread = 256;

/// Nothing is risked for a call that nobody has asked for.
constexpr size_t kRoomToStartEarly = 128 * kMiB;
constexpr uint32_t kArraysBetweenTries = 64;  // Asking what is free takes longer than an allocation.

// Code is outside the limit, so this is the driver's own figure. That is of no use on an integrated device.
bool has_room_for_code(Core& core, CUdevice device) {
  const size_t room = CubStart::room_needed(core.driver, device);
  const auto has_room = [&] { return core.driver.free_bytes().value_or(SIZE_MAX) >= room; };
  return has_room() || core.driver.attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0 ||
         (core.reclaimer.reclaim(device, nullptr, room) && has_room()) ||
         (core.spill != nullptr &&
          core.spill->scheduler.make_room(device, room, spill::Urgency::last_resort));
}

}  // namespace

size_t CubStart::room_needed(const Driver& driver, CUdevice device) {
  const auto count = [&](CUdevice_attribute which) {
    return static_cast<size_t>(driver.attribute(device, which));
  };
  return kRoomForCode + kRoomForEachThread * count(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
                            count(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
}

CubStart::State CubStart::start(Core& core, const WarpLibrary& warp, CUcontext context, Need need) {
  const InContext current(core.driver, context);
  context = core.driver.current_context();
  if (context == nullptr) return State::pending;
  const CUdevice device = core.locator.device_of(nullptr);
  std::atomic<State>& state = states_[index_of(device)];
  // The sum allocates, which a capture would record.
  const bool can_ask = size_scan != nullptr || (sum != nullptr && !core.captures.any());
  if (state.load() == State::pending && can_ask) {
    const RelaxedCapture relaxed(core.driver);
    if (need == Need::later && early_tries_[index_of(device)]++ % kArraysBetweenTries != 0)
      return State::pending;
    if (need == Need::later && core.driver.free_bytes().value_or(0) < kRoomToStartEarly)
      return State::pending;
    // CUB takes an error that any earlier call left in the runtime for its own, and could keep that one.
    warp.clear_last_error();
    const Override not_the_programs(this_thread.inside_hook, true);
    if (!has_room_for_code(core, device)) return State::no_room;
    size_t bytes = 0;
    if (size_scan == nullptr) sum(0, 0, 0, 16, 0);
    // Where that error could not be cleared, the first call has taken it. Only a kept one comes twice.
    const auto works = [&] { return size_scan(context, 1, &bytes); };
    state.store(size_scan == nullptr || works() || works() ? State::started : State::broken);
    core.kernel_loader.set_page_aside(device);
  }
  if (state.load() == State::started) started_in_.store(context);
  return state.load();
}

void CubStart::note_failed_lookup(CUdevice device) {
  State pending = State::pending;
  states_[index_of(device)].compare_exchange_strong(pending, State::broken);
}

}  // namespace vramguard::warp
