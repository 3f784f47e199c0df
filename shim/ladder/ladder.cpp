#include "shim/ladder/ladder.hpp"

#include "cuda/scopes.hpp"
#include "shim/process/thread_state.hpp"

namespace vramguard {
namespace {

/// More than a process can address. Such a size comes from a count that is negative, or has overflowed.
constexpr size_t kImpossibleBytes = size_t{1} << 48;

bool takes_dry_range(const NativeScope* native, const Request& request) {
  return native != nullptr && native->is_dry && request.substitutable && !native->asker.is_cache;
}

}  // namespace

Ladder::Ladder(const Driver& driver, const Config& config, const Surroundings& surroundings)
    : driver(driver),
      accounts(driver, config, surroundings),
      limit(driver, config.settings.limit, accounts),
      locator(driver),
      reclaimer(driver, captures, accounts, limit),
      lender(driver, config, captures),
      dry_ranges(driver, captures),
      spill(config.settings.spill
                ? std::make_unique<spill::Spill>(driver, config, accounts, limit, captures, locator)
                : nullptr),
      config_(config),
      log_(config.log) {
  reclaimer.spill = spill.get();
  faults.arm(config.settings.fail_at);
}

void Ladder::locate(Descent& descent) {
  const Request& request = descent.request;
  descent.device = request.device ? *request.device : locator.device_of(request.stream);
  const char* native = descent.native != nullptr ? descent.native->name : nullptr;
  descent.site = &accounts.books().sites.here(
      {request.caller, request.library, native, descent.device, request.kind, request.place});
}

void Ladder::count(Descent& descent) {
  record::SiteBlock& site = *descent.site->figures;
  const uint64_t number = faults.count();
  if (site.requests.count() == 1) site.first_request.set(number);
  descent.injected = faults.fails(number, site.id);
  if (descent.injected) note_injection(descent.device, descent.request.stream);
}

CUresult Ladder::allocate(const Request& request, CUdeviceptr* address, Attempt attempt) {
  NativeScope* native = this_thread.native;
  Descent descent{request, address, attempt, native};
  if (native != nullptr && request.bytes >= kImpossibleBytes && !native->is_dry) {
    native->impossible_bytes = request.bytes;
    native->run_dry();
  }
  if (request.stream != nullptr && captures.any() && driver.is_capturing(request.stream)) {
    return allocate_captured(descent);
  }
  locate(descent);
  if (request.place == Place::host) return allocate_on_host(descent);
  if (takes_dry_range(native, request)) return from_dry_range(descent);
  lender.collect();
  count(descent);
  Reservation::Buffer* planned = native != nullptr ? native->reservation.planned_for(request) : nullptr;

  CUresult status = serve_from(planned, descent) ? CUDA_SUCCESS : from_device(descent);
  if (status == kFull && native != nullptr && request.substitutable)
    status = from_native(descent, planned != nullptr);

  if (status == kFull) {
    *address = 0;
    if (!descent.is_to_flush) fail(descent.shortfall());
    if (takes_dry_range(native, request)) return from_dry_range(descent);
  } else if (status == CUDA_SUCCESS && native != nullptr && request.kind != Kind::vmm &&
             request.kind != Kind::array) {
    native->taken.push_back({*address, descent.bytes, request.stream, descent.place, native->asker});
    if (log_.wants(LogLevel::debug)) {
      log_.write(LogLevel::debug,
                 std::string(native->name) + " takes " + std::to_string(request.bytes) + " bytes");
    }
  }
  return status;
}

// A captured allocation takes an address and no memory, so it is not counted, and cannot find the device
// full.
CUresult Ladder::allocate_captured(Descent& descent) {
  CUstream stream = descent.request.stream;
  const CUresult status = descent.attempt(descent.bytes);
  if (status == kFull) {
    locate(descent);
    descent.context = locator.context_of(stream);
    descent.why_no_loan = "a graph's allocations cannot be lent";
    fail(descent.shortfall());
  }
  if (status != CUDA_SUCCESS) return status;
  if (NativeScope* native = descent.native) {
    native->taken.push_back({*descent.address, descent.bytes, stream, Place::device, native->asker});
  }
  if (this_thread.meter != 0) accounts.meters.note_captured(this_thread.meter, *descent.address);
  return status;
}

CUresult Ladder::allocate_on_host(Descent& descent) {
  if (accounts.floor.applies(descent.device)) {
    const CUresult status = from_device(descent);
    if (status == kFull) fail(descent.shortfall());
    return status;
  }
  const CUresult status = descent.attempt(descent.bytes);
  if (status == CUDA_SUCCESS) record(descent);
  if (status == kFull) this_thread.note_out_of_memory(*descent.site->library);
  return status;
}

bool Ladder::serve_from(Reservation::Buffer* planned, Descent& descent) {
  if (planned == nullptr || planned->address == 0) return false;
  const CUdeviceptr address = std::exchange(planned->address, 0);
  if (descent.injected && planned->place == Place::device) {
    release(address, descent.request.stream);
    return false;
  }
  *descent.address = address;
  descent.place = planned->place;
  stats.count(Stat::reserved);
  return true;
}

CUresult Ladder::from_device(Descent& descent) {
  CUresult status = CUDA_SUCCESS;
  if (spill != nullptr && descent.place == Place::device && spill->works_on(descent.device)) {
    status = from_device_or_spill(descent);
  } else if (status = ask_driver(descent); status == kFull) {
    status = reclaim_and_retry(descent, [&] { return ask_driver(descent); });
  }
  if (status == CUDA_SUCCESS && descent.place != Place::loan) record(descent);
  descent.room.reset();
  return status;
}

CUresult Ladder::reclaim_and_retry(Descent& descent, Forward ask) {
  const Request& request = descent.request;
  descent.context = locator.context_on(descent.device, request.stream);
  {
    const RelaxedCapture relaxed(driver);
    const InContext current(driver, descent.context);
    if (descent.injected) return kFull;
    if (!reclaimer.reclaim(descent.device, request.stream, request.bytes) && !descent.has_trimmed)
      return kFull;
  }
  const CUresult status = ask();
  if (status == CUDA_SUCCESS) stats.count(Stat::reclaims);
  return status;
}

CUresult Ladder::from_native(Descent& descent, bool planned) {
  Reservation& reservation = descent.native->reservation;
  // The spare is kept for scratch that is asked for once the native has begun to write.
  const auto* spare =
      !planned && descent.native->work_queued > 0 ? reservation.take_spare(descent.request) : nullptr;
  if (spare != nullptr) {
    *descent.address = spare->address;
    descent.place = spare->place;
    if (spare->place == Place::loan) descent.native->borrowed += descent.bytes;
    stats.count(Stat::spares);
    return CUDA_SUCCESS;
  }
  // Bare Warp would not be holding its later buffers yet, so they must not stand in this request's way.
  const auto let_go = [&](CUdeviceptr address) { release(address, reservation.stream); };
  if (!descent.injected && reservation.release_planned(let_go) > 0) {
    if (const CUresult status = from_device(descent); status != kFull) return status;
  }
  return from_loan(descent);
}

CUresult Ladder::from_loan(Descent& descent) {
  const RelaxedCapture relaxed(driver);
  const InContext current(driver, descent.context);
  const char* objection = descent.native->why_not_lend;
  const auto loan = objection != nullptr ? Error{objection} : borrow(descent);
  if (!loan) {
    descent.why_no_loan = loan.error().message;
    return kFull;
  }
  *descent.address = *loan;
  descent.place = Place::loan;
  descent.native->borrowed += descent.bytes;
  stats.count(Stat::loans);
  record(descent);
  return CUDA_SUCCESS;
}

CUresult Ladder::from_dry_range(Descent& descent) {
  *descent.address = dry_ranges.make(descent.bytes, descent.device);
  descent.native->taken.push_back(
      {*descent.address, 0, descent.request.stream, Place::device, descent.native->asker});
  return CUDA_SUCCESS;
}

void Ladder::record(const Descent& descent) {
  const Request& request = descent.request;
  const bool outlives_context =
      request.stream != nullptr || request.kind == Kind::vmm || descent.place == Place::loan;
  const Allocation allocation{
      .address = *descent.address,
      .bytes = descent.bytes,
      .context = outlives_context ? nullptr : locator.owner_of(driver.current_context()),
      .site = descent.site,
      .device = descent.device,
      .kind = request.kind,
      .place = descent.place,
      .meter = this_thread.meter,
      .is_movable = descent.is_movable};
  if (request.kind == Kind::vmm) {
    accounts.virtual_memory.created(allocation, descent.claimed);
  } else if (request.kind == Kind::array) {
    accounts.table.insert_handle(allocation, descent.claimed);
  } else {
    if (request.kind == Kind::pool && descent.place == Place::device && !descent.is_movable)
      accounts.pools.note_use(descent.device, request.pool);
    accounts.table.insert(allocation, descent.claimed);
  }
}

CUresult Ladder::free(CUdeviceptr address, CUstream stream, Forward forward) {
  if (NativeScope* native = this_thread.native) {
    native->note_freed(address);
    if (native->reservation.return_spare(address)) return CUDA_SUCCESS;
  }
  // The entry goes first: once the driver has the address back, another thread may be given it.
  const auto allocation = accounts.table.remove(address);
  if (quarantine.any()) quarantine.remove(address);
  if (dry_ranges.any() && dry_ranges.release(address, stream)) return CUDA_SUCCESS;
  const bool is_movable = spill != nullptr && spill->holds(address);
  if (allocation && allocation->place == Place::loan && allocation->kind != Kind::vmm && !is_movable) {
    lender.take_back(address, stream);
    return CUDA_SUCCESS;
  }
  const CUresult status = is_movable ? spill->free(address, stream) : forward();
  if (status != CUDA_SUCCESS && allocation) accounts.table.insert(*allocation);
  lender.collect();
  return status;
}

Reservation::Buffer Ladder::hold(const Request& request, NativeScope& native,
                                 std::optional<Shortfall>& shortfall) {
  CUdeviceptr address = 0;
  const auto attempt = [&](size_t& bytes) {
    return request.kind == Kind::pool ? driver.cuMemAllocAsync(&address, bytes, request.stream)
                                      : driver.cuMemAlloc(&address, bytes);
  };
  Descent descent{request, &address, attempt, &native};
  locate(descent);
  descent.injected = faults.device_stays_full();
  CUresult status = from_device(descent);
  if (status == kFull) status = from_loan(descent);
  if (status == kFull) shortfall = descent.shortfall();
  return {request.bytes, status == CUDA_SUCCESS ? address : 0, descent.place};
}

void Ladder::release(CUdeviceptr address, CUstream stream) {
  const auto forward = [&] {
    return stream != nullptr ? driver.cuMemFreeAsync(address, stream) : driver.cuMemFree(address);
  };
  if (!captures.any()) {
    free(address, stream, forward);
    return;
  }
  const RelaxedCapture relaxed(driver);
  free(address, stream, forward);
}

}  // namespace vramguard
