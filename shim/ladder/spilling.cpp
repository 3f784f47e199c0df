// The ladder's steps into host memory, when spill is on.
#include "shim/ladder/ladder.hpp"
#include "shim/spill/flushers.hpp"

namespace vramguard {

using spill::Depth;
using spill::Urgency;

CUresult Ladder::from_spill(Descent& descent, Depth depth) {
  const auto address = spill->allocate(descent.request, descent.device, depth);
  if (!address) {
    if (depth != Depth::device) descent.why_no_spill = address.error().message;
    descent.context = locator.context_on(descent.device, descent.request.stream);
    return kFull;
  }
  *descent.address = *address;
  descent.is_movable = true;
  return CUDA_SUCCESS;
}

// A loan from spill can come home. The lender can also do with pinned memory, where spill gets none to map.
Result<CUdeviceptr> Ladder::borrow(Descent& descent) {
  if (spill != nullptr && spill->could_serve(descent.request, descent.device)) {
    auto loan = spill->allocate(descent.request, descent.device, Depth::loan);
    descent.is_movable = static_cast<bool>(loan);
    if (loan || spill->has_spilled()) return loan;
  }
  return lender.lend(descent.request, descent.device,
                     descent.native->lends_past_default_cap ? DefaultCap::lifted : DefaultCap::holds);
}

// Only while nothing is spilled: later a flush would only break the program's rhythm. PyTorch does not flush
// during a capture, nor for its stream-ordered backend.
bool Ladder::lets_caller_flush(const Descent& descent) {
  if (descent.injected || descent.request.stream != nullptr || this_thread.was_told_to_flush ||
      captures.any() || spill->has_spilled()) {
    return false;
  }
  return this_thread.was_told_to_flush =
             spill::caller_would_flush_and_retry(accounts.surroundings.stacks.unwinder);
}

CUresult Ladder::from_device_or_spill(Descent& descent) {
  const Request& request = descent.request;
  const bool is_movable = spill->takes(request, descent.device);
  if (is_movable && descent.injected) return from_spill(descent, Depth::only_host);
  if (is_movable && spill->is_under_pressure(descent.device) &&
      from_spill(descent, Depth::host) == CUDA_SUCCESS)
    return CUDA_SUCCESS;

  const auto ask = [&] { return is_movable ? from_spill(descent, Depth::device) : ask_driver(descent); };
  CUresult status = ask();
  if (status == kFull) status = reclaim_and_retry(descent, ask);
  if (status != kFull || request.kind == Kind::managed) return status;
  descent.is_to_flush = lets_caller_flush(descent);
  if (descent.is_to_flush) return kFull;
  if (is_movable) return from_spill(descent, Depth::host);

  const bool could_serve = spill->could_serve(request, descent.device);
  const Urgency urgency =
      could_serve || request.on_host != nullptr ? Urgency::for_speed : Urgency::last_resort;
  if (!descent.injected) status = with_room_made(descent.device, request.bytes, ask, urgency);
  if (status != kFull) return status;
  if (request.on_host != nullptr) return back_with_host(descent);
  return could_serve ? from_spill(descent, Depth::only_host) : kFull;
}

CUresult Ladder::back_with_host(Descent& descent) {
  const auto objection = spill->with_host_room(descent.device, descent.bytes, [&] {
    if ((*descent.request.on_host)() != CUDA_SUCCESS) return false;
    descent.place = Place::loan;
    record(descent);  // Under spill's lock, or two could take the last of the room.
    return true;
  });
  if (objection) descent.why_no_spill = objection->message;
  return objection ? kFull : CUDA_SUCCESS;
}

CUresult Ladder::with_room_made(CUdevice device, uint64_t bytes, Forward forward, Urgency urgency) {
  CUresult status = kFull;
  if (spill == nullptr) return status;
  const uint64_t missing = less_or_zero(bytes, usable_bytes(locator.context_on(device)));
  if (missing > spill->resident_bytes(device)) return status;
  // The driver may take more than it was asked for, or an amount that only it knows.
  for (uint64_t step = std::max<uint64_t>(missing, 1);
       status == kFull && spill->make_room(device, step, urgency);
       step = std::max(2 * step, 2 * spill::kExtent)) {
    status = forward();
  }
  return status;
}

CUdeviceptr Ladder::allocate_for_graph(const Request& request) {
  CUdeviceptr address = 0;
  const auto never = [](size_t& /*taken*/) { return kFull; };
  Descent descent{request, &address, never, this_thread.native};
  locate(descent);
  address = spill->allocate_for_graph(request.bytes, request.stream, descent.device).value_or(0);
  if (address == 0) return address;
  descent.is_movable = true;
  record(descent);
  if (NativeScope* native = descent.native)
    native->taken.push_back({address, request.bytes, request.stream, Place::device, native->asker});
  return address;
}

bool Ladder::free_for_graph(CUdeviceptr address) {
  const auto block = spill->block_at(address);
  if (!block || block->graph == nullptr) return false;
  if (NativeScope* native = this_thread.native) native->note_freed(address);
  accounts.table.remove(address);
  return spill->free_for_graph(address);
}

}  // namespace vramguard
