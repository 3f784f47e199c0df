#include "shim/limits/ceilings.hpp"

namespace vramguard {

HostFloor::Claim Ceilings::claim_host_memory(CUdevice device, uint64_t bytes) {
  const RelaxedCapture relaxed(driver);
  return accounts.floor.claim(bytes, [&] { return accounts.held(device).with_pinned(); });
}

Held Ceilings::held_on(CUdevice device) {
  const RelaxedCapture relaxed(driver);
  return accounts.held(device);
}

bool Ceilings::has_crossed_floor(CUdevice device) {
  const RelaxedCapture relaxed(driver);
  const auto host = accounts.host_room(device);
  return host && host->usable == 0;
}

// What a pool serves from its idle reserve takes no more RAM, so the host's figures are not read for it.
CUresult Ceilings::allocate_above_floor(DriverAttempt& attempt) {
  const Request& request = attempt.request;
  const bool pooled = request.kind == Kind::pool;
  const Held before = pooled ? held_on(attempt.device) : Held{};
  uint64_t growth =
      pooled ? in_reserve_steps(less_or_zero(request.bytes, before.idle_in_pools())) : request.bytes;
  if (request.registers != nullptr) growth = bytes_not_in_ram(request.registers, request.bytes);

  if (growth > 0) attempt.host_claim = claim_host_memory(attempt.device, growth);
  attempt.at_floor = growth > 0 && attempt.host_claim == nullptr;
  CUresult status = attempt.at_floor ? kOutOfMemory : allocate_within_limit(attempt);
  if (status == CUDA_SUCCESS && pooled &&
      held_on(attempt.device).pool_reserve > before.pool_reserve + growth &&
      has_crossed_floor(attempt.device)) {  // The pool's idle memory was fragmented, so it grew after all.
    attempt.at_floor = true;
    status = undo_pool_growth(attempt);
  }
  if (status != CUDA_SUCCESS) attempt.host_claim.reset();
  return status;
}

CUresult Ceilings::allocate_outright_within_limit(DriverAttempt& attempt) {
  const size_t bytes = attempt.request.bytes;
  if (const RelaxedCapture relaxed(driver); !limit.claim(attempt.device, bytes)) return kOutOfMemory;
  const CUresult status = attempt.ask(attempt.bytes);  // In the program's own capture mode.
  if (status == CUDA_SUCCESS) {
    attempt.claimed = bytes;
  } else {
    accounts.table.unclaim(attempt.device, bytes);
  }
  return status;
}

CUresult Ceilings::allocate_from_pool_within_limit(DriverAttempt& attempt) {
  if (const RelaxedCapture relaxed(driver); !limit.pool_might_serve(attempt.device, attempt.request.bytes))
    return kOutOfMemory;
  if (const CUresult status = attempt.ask(attempt.bytes); status != CUDA_SUCCESS) return status;
  const RelaxedCapture relaxed(driver);
  accounts.pools.note_use(attempt.device, attempt.request.pool);
  return limit.is_exceeded(attempt.device) ? undo_pool_growth(attempt) : CUDA_SUCCESS;
}

CUresult Ceilings::undo_pool_growth(DriverAttempt& attempt) {
  CUstream stream = attempt.request.stream;
  const RelaxedCapture relaxed(driver);
  const InContext current(driver, locator.context_of(stream));
  driver.cuMemFreeAsync(*attempt.address, stream);
  reclaimer_.trim_pools(attempt.device, stream);
  attempt.has_trimmed = true;
  return kOutOfMemory;
}

Fit Ceilings::upload_graph(const Footprint& footprint, CUgraphExec executable, CUstream stream) {
  const CUdevice device = footprint.device;
  if (footprint.bytes == 0 || !(accounts.floor.applies(device) || limit.applies())) return Fit::fits;
  const RelaxedCapture relaxed(driver);
  const uint64_t reserve = accounts.held(device).graph_reserve;
  const uint64_t growth = accounts.floor.applies(device) ? less_or_zero(footprint.bytes, reserve) : 0;
  const HostFloor::Claim room = growth > 0 ? claim_host_memory(device, growth) : nullptr;
  if (growth > 0 && room == nullptr) return Fit::at_floor;

  const bool has_room = driver.cuGraphUpload(executable, stream) != kOutOfMemory;
  const bool crossed = accounts.held(device).graph_reserve > reserve + growth && has_crossed_floor(device);
  if (!crossed && !limit.is_exceeded(device)) return has_room ? Fit::fits : Fit::full;
  reclaimer_.trim_graphs(device, stream);
  return crossed ? Fit::at_floor : Fit::full;
}

}  // namespace vramguard
