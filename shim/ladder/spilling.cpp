// The ladder's steps into host memory, when spill is on.
#include "shim/ladder/ladder.hpp"
#include "shim/spill/flushers.hpp"

namespace vramguard {

using spill::Depth;
using spill::Urgency;

CUresult Ladder::from_spill(AllocationAttempt& attempt, Depth depth) {
  const auto address =
      spill->allocator.allocate(attempt.request, attempt.device, depth, *attempt.site->library);
  if (!address) {
    if (depth != Depth::device) attempt.why_no_spill = address.error().message;
    attempt.context = locator.context_on(attempt.device, attempt.request.stream);
    return kOutOfMemory;
  }
  *attempt.address = *address;
  attempt.is_movable = true;
  return CUDA_SUCCESS;
}

// Spill is asked first, since its loans can later move to the device. The lender can fall back on pinned
// memory where the driver has no host memory for spill to map.
Result<CUdeviceptr> Ladder::borrow(AllocationAttempt& attempt) {
  if (spill != nullptr && spill->allocator.could_serve(attempt.request, attempt.device)) {
    auto loan =
        spill->allocator.allocate(attempt.request, attempt.device, Depth::loan, *attempt.site->library);
    attempt.is_movable = static_cast<bool>(loan);
    if (loan || spill->totals.any_is_on_host()) return loan;
  }
  return lender.lend(attempt.request, attempt.device,
                     attempt.native->lends_past_default_cap ? HostUse::uncapped_loan : HostUse::loan);
}

// A caching allocator that is refused empties its cache and asks again, which may make spilling unnecessary.
// Once something is spilled, a flush would only slow the program down. PyTorch
// does not flush during a capture, nor for its stream-ordered backend.
bool Ladder::lets_caller_flush(const AllocationAttempt& attempt) {
  if (attempt.injected || attempt.request.stream != nullptr || this_thread.was_told_to_flush ||
      captures.any() || spill->totals.any_is_on_host()) {
    return false;
  }
  return this_thread.was_told_to_flush =
             spill::caller_would_flush_and_retry(accounts.surroundings.stacks.unwinder);
}

CUresult Ladder::from_device_or_spill(AllocationAttempt& attempt) {
  const Request& request = attempt.request;
  const bool is_movable = spill->allocator.takes(request, attempt.device, *attempt.site->library);
  if (is_movable && attempt.injected) return from_spill(attempt, Depth::only_host);
  if (is_movable && spill->devices.is_under_pressure(attempt.device) &&
      from_spill(attempt, Depth::host) == CUDA_SUCCESS)
    return CUDA_SUCCESS;

  const auto ask = [&] { return is_movable ? from_spill(attempt, Depth::device) : from_driver(attempt); };
  CUresult status = ask();
  if (status == kOutOfMemory) status = reclaim_and_retry(attempt, ask);
  if (status != kOutOfMemory || request.kind == Kind::managed) return status;
  attempt.asks_caller_to_flush = lets_caller_flush(attempt);
  if (attempt.asks_caller_to_flush) return kOutOfMemory;
  if (is_movable) return from_spill(attempt, Depth::host);

  const bool could_serve = spill->allocator.could_serve(request, attempt.device);
  const Urgency urgency =
      could_serve || request.on_host != nullptr ? Urgency::for_speed : Urgency::last_resort;
  if (!attempt.injected) status = reclaimer.retry_after_eviction(attempt.device, request.bytes, ask, urgency);
  if (status != kOutOfMemory) return status;
  if (request.on_host != nullptr) return create_on_host(attempt);
  return could_serve ? from_spill(attempt, Depth::only_host) : kOutOfMemory;
}

CUresult Ladder::create_on_host(AllocationAttempt& attempt) {
  const auto backed = spill->back_with_host(attempt.device, attempt.bytes, [&] {
    if ((*attempt.request.on_host)() != CUDA_SUCCESS) return false;
    attempt.place = Place::loan;
    record(attempt);
    return true;
  });
  if (backed.failed()) attempt.why_no_spill = backed.error().message;
  return backed.failed() ? kOutOfMemory : CUDA_SUCCESS;
}

CUdeviceptr Ladder::allocate_for_graph(const Request& request) {
  CUdeviceptr address = 0;
  const auto never = [](size_t& /*taken*/) { return kOutOfMemory; };
  AllocationAttempt attempt{{request, &address, never}};
  find_device_and_site(attempt);
  address = spill->allocator.allocate_for_graph(request.bytes, request.stream, attempt.device).value_or(0);
  if (address == 0) return address;
  attempt.is_movable = true;
  record(attempt);
  if (NativeScope* native = attempt.native)
    native->taken.push_back({address, request.bytes, request.stream, Place::device, native->requester});
  return address;
}

bool Ladder::free_for_graph(CUdeviceptr address) {
  const auto block = spill->allocator.block_at(address);
  if (!block || block->graph == nullptr) return false;
  if (NativeScope* native = this_thread.native) native->note_freed(address);
  accounts.table.remove(address);
  return spill->deallocator.free_for_graph(address);
}

}  // namespace vramguard
