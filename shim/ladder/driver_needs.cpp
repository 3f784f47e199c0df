// The ladder for memory that the driver takes by itself, such as for a kernel's code.
#include "cuda/scopes.hpp"
#include "shim/ladder/ladder.hpp"
#include "shim/process/thread_state.hpp"

namespace vramguard {

const Site& Ladder::site_of(Caller caller, CUdevice device, Kind kind) {
  const char* native = this_thread.native != nullptr ? this_thread.native->name : nullptr;
  return accounts.books().sites.here(
      {caller, this_thread.allocating_for, native, device, kind, Place::device});
}

bool Ladder::make_room(CUdevice device, CUstream stream) {
  const RelaxedCapture relaxed(driver);
  if (NativeScope* native = this_thread.native) {
    native->reservation.release_planned([&](CUdeviceptr held) { release(held, native->reservation.stream); });
  }
  const InContext current(driver, locator.context_of(stream));
  return driver.current_context() != nullptr && reclaimer.reclaim(device, stream, 0);
}

void Ladder::fail_call(const Call& call, uint64_t graph_bytes, bool at_floor, bool injected) {
  const CUdevice device = locator.device_of(nullptr);
  fail({.bytes = graph_bytes,
        .device = device,
        .context = driver.current_context(),
        .site = &site_of(call.caller, device, graph_bytes > 0 ? Kind::graph : Kind::plain),
        .injected = injected,
        .driver_call = call.symbol,
        .at_floor = at_floor});
}

CUresult Ladder::retry(const Call& call, Forward forward) {
  const CUdevice device = locator.device_of(nullptr);
  if (make_room(device, nullptr) && forward() == CUDA_SUCCESS) {
    stats.count(Stat::reclaims);
    return CUDA_SUCCESS;
  }
  if (const CUresult status = with_room_made(device, 0, forward); status != kFull) return status;
  fail_call(call, 0, false);
  return kFull;
}

}  // namespace vramguard
