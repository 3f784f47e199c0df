// Movable allocations, with the driver's meaning of stream order, of a free, and of a graph's memory.
#include "shim/spill/spill.hpp"

namespace vramguard::spill {
namespace {

/// PyTorch's small blocks come in segments of this size. One among larger ones would keep their extent.
constexpr size_t kMostSmall = 2 * kMiB;

bool is_blocking(const Driver& driver, CUstream stream) {
  unsigned flags = CU_STREAM_NON_BLOCKING;
  return driver.cuStreamGetFlags(stream, &flags) == CUDA_SUCCESS && (flags & CU_STREAM_NON_BLOCKING) == 0;
}

/// Unlike a handle, it is never another stream's.
uint64_t id_of(const Driver& driver, CUstream stream) {
  unsigned long long id = 0;
  return driver.cuStreamGetId(stream, &id) == CUDA_SUCCESS ? id + 1 : 0;
}

CUmemoryPool pool_of(const Driver& driver, const Request& request, CUdevice device) {
  CUmemoryPool pool = request.pool;
  if (pool == nullptr) driver.cuDeviceGetMemPool(&pool, device);
  return pool;
}

}  // namespace

bool Spill::could_serve(const Request& request, CUdevice device) {
  if (!(request.substitutable || request.is_movable) || request.place != Place::device || !works_on(device))
    return false;
  if (locator_.context_of(request.stream) == nullptr) return false;  // The driver has an error for that.
  if (request.kind != Kind::pool) return request.kind == Kind::plain;
  const RelaxedCapture relaxed(driver_);
  const Pools::Supply supply = services_.accounts.pools.supply_of(pool_of(driver_, request, device));
  return supply.kind == Kind::pool && !supply.is_special;
}

bool Spill::takes(const Request& request, CUdevice device) {
  if (request.bytes <= kMostSmall || !could_serve(request, device)) return false;
  if (space_on(device) != nullptr) return true;
  const AtWork at_work(*this, device, request.stream);
  return open_space(device) != nullptr;
}

Result<CUdeviceptr> Spill::allocate(const Request& request, CUdevice device, Depth depth) {
  const AtWork at_work(*this, device, request.stream);
  Space* space = open_space(device);
  if (space == nullptr) return Error{"spill is off on this device"};
  space->tend();
  Block block{.bytes = request.bytes, .device = device, .id = ++blocks_made_};
  if (request.stream == nullptr) {
    block.context = locator_.owner_of(driver_.current_context());
    return space->allocate(block, depth, [](Hold& /*hold*/) { return false; }, [](Hold& /*hold*/) {});
  }
  block.pool = pool_of(driver_, request, device);
  auto address = allocate_in_order(*space, block, request.stream, depth);
  if (address) pools.add(block.pool, block.bytes);
  return address;
}

// Addresses are reused at once only where the stream already comes after their free. A wait for any other
// stream could be one that never ends.
Result<CUdeviceptr> Spill::allocate_in_order(Space& space, Block block, CUstream stream, Depth depth) {
  const uint64_t stream_id = id_of(driver_, stream);
  CUcontext context = locator_.context_of(stream);
  const bool follows_legacy = is_blocking(driver_, stream);
  const auto is_usable = [&](const Hold& hold) {
    if (hold.fence == nullptr || hold.graph != nullptr || hold.context != context) return false;
    return (stream_id != 0 && hold.stream_id == stream_id) || (hold.is_on_legacy_stream && follows_legacy);
  };
  return space.allocate(std::move(block), depth, is_usable, [&](const Hold& hold) {
    if (hold.fence != nullptr && hold.stream_id != stream_id) hold.fence->precede(stream);
  });
}

std::optional<CUdeviceptr> Spill::allocate_for_graph(size_t bytes, CUstream stream, CUdevice device) {
  if (!works_on(device)) return std::nullopt;
  const AtWork at_work(*this, device, stream);
  const auto point = CapturePoint::of(driver_, stream);
  const Recordings::Part* part = point ? recordings_.part_of(*point) : nullptr;
  Space* space = part != nullptr && !part->is_body ? open_space(device) : nullptr;
  const GraphEnd end = space != nullptr ? recordings_.end_of(*part->whole) : nullptr;
  if (end == nullptr || !point) return std::nullopt;

  std::optional<std::unordered_set<CUgraphNode>> earlier;
  const auto is_usable = [&](const Hold& hold) {
    if (hold.graph != end || !hold.last_users) return false;
    if (!earlier) earlier = ancestors_of(driver_, *point);
    return std::ranges::all_of(*hold.last_users, [&](CUgraphNode node) { return earlier->contains(node); });
  };
  const Block block{
      .bytes = bytes, .device = device, .id = ++blocks_made_, .graph = end, .capture_id = point->id};
  const auto address = space->allocate(block, Depth::host, is_usable, [](Hold& /*hold*/) {});
  return address ? std::optional(*address) : std::nullopt;
}

std::shared_ptr<Hold> Spill::hold_after(CUstream stream) {
  auto hold = std::make_shared<Hold>();
  hold->context = locator_.context_of(stream);
  hold->stream_id = id_of(driver_, stream);
  hold->is_on_legacy_stream = stream == CU_STREAM_LEGACY;
  hold->fence = std::make_unique<Event>(driver_);
  const InContext current(driver_, hold->context);
  return hold->fence->record(stream) == CUDA_SUCCESS ? hold : hold_until_drain();
}

// A plain free waits, as the driver's does, and without the lock. No capture would survive that.
bool Spill::wait_for_users(const Block& block, CUresult& status) {
  std::vector<CUcontext> users{block.context, locator_.context_on(block.device)};
  if (const std::scoped_lock lock(mutex_); !peers_.empty()) users = stalls_.contexts();
  std::erase(users, nullptr);
  users.erase(std::ranges::unique(users).begin(), users.end());
  const Gate::Pass pass(gate());
  return captures_.while_none([&] {
    for (CUcontext context : users) {
      const InContext current(driver_, context);
      if (const CUresult one = driver_.cuCtxSynchronize(); one != CUDA_SUCCESS) status = one;
    }
  });
}

CUresult Spill::release(Space& space, CUdeviceptr address, std::shared_ptr<Hold> hold) {
  const Block* block = space.block_at(address);
  if (block == nullptr || block->address != address) return CUDA_ERROR_INVALID_VALUE;
  if (block->pool != nullptr) pools.remove(block->pool, block->bytes);
  if (block->graph != nullptr) {
    if (hold == nullptr) hold = std::make_shared<Hold>();
    hold->graph = block->graph;
  }
  space.free(address, hold);
  return CUDA_SUCCESS;
}

CUresult Spill::free(CUdeviceptr address, CUstream stream) {
  const auto block = block_at(address);
  if (!block || block->address != address) return CUDA_ERROR_INVALID_VALUE;
  Space& space = *space_of(address);
  if (stream != nullptr) {
    if (is_captured(stream)) return free_for_graph(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    const AtWork at_work(*this, space.device, stream);
    return release(space, address, hold_after(stream));
  }
  CUresult status = CUDA_SUCCESS;
  if (block->pool != nullptr) {  // The driver does not wait for these.
    const AtWork at_work(*this, space.device);
    return release(space, address, hold_after_legacy_stream());
  }
  const bool has_waited = wait_for_users(*block, status);
  if (ends_context(status)) return status;
  const AtWork at_work(*this, space.device);
  const bool is_done = has_waited && status == CUDA_SUCCESS;
  const auto hold = is_done ? nullptr : hold_until_drain();
  status = release(space, address, hold);
  space.trim(*block, is_done ? 0 : hold->until_drain);
  space.tend();
  return status;
}

std::shared_ptr<Hold> Spill::hold_after_legacy_stream() {
  std::shared_ptr<Hold> hold;
  return captures_.while_none([&] { hold = hold_after(CU_STREAM_LEGACY); }) ? hold : hold_until_drain();
}

std::shared_ptr<Hold> Spill::hold_until_drain() {
  auto hold = std::make_shared<Hold>();
  hold->until_drain = stalls_.request_drain();
  return hold;
}

bool Spill::free_for_graph(CUdeviceptr address) {
  Space* space = space_of(address);
  if (space == nullptr) return false;
  const AtWork at_work(*this, space->device);
  const Block* block = space->block_at(address);
  if (block == nullptr || block->graph == nullptr) return false;

  auto hold = std::make_shared<Hold>();
  if (CUgraph graph = nullptr; recordings_.is_open(block->capture_id, graph)) {
    hold->last_users = leaves_of(driver_, graph);
  } else {
    hold = hold_after_legacy_stream();
  }
  return release(*space, address, hold) == CUDA_SUCCESS;
}

void Spill::finish_late_frees() {
  if (!stalls_.is_drain_requested() || captures_.any()) return;
  const RelaxedCapture relaxed(driver_);
  const std::scoped_lock lock(mutex_);
  stalls_.poll_drain();
  for (const auto& space : owned_) space->trim_after_drain();
  publish_figures();
}

void Spill::after_synchronize() {
  finish_late_frees();
  const CUdevice device = locator_.device_of(nullptr);
  Space* space = space_on(device);
  if (space == nullptr) return;
  const AtWork at_work(*this, device);
  if (space->is_under_pressure()) {
    space->tend();
  } else {
    shrink_as_pools_do(*space);
  }
}

void Spill::before_free_memory_is_read() {
  finish_late_frees();
  const CUdevice device = locator_.device_of(nullptr);
  Space* space = space_on(device);
  if (space == nullptr || space->is_under_pressure()) return;
  const AtWork at_work(*this, device);
  shrink_as_pools_do(*space);
}

void Spill::shrink_as_pools_do(Space& space) {
  const auto keeps_memory = [&](CUmemoryPool pool) {
    cuuint64_t kept = 0;
    return driver_.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept) == CUDA_SUCCESS &&
           kept > 0;
  };
  if (!pools.any(keeps_memory)) space.trim();
}

std::optional<Block> Spill::block_at(CUdeviceptr inside) {
  Space* space = space_of(inside);
  if (space == nullptr) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  const Block* block = space->block_at(inside);
  return block != nullptr ? std::optional(*block) : std::nullopt;
}

bool Spill::pin(CUdeviceptr inside, std::optional<bool> syncs_memops) {
  Space* space = space_of(inside);
  return while_stalls_are_given_up(space->device, [&] {
    Block* block = space->block_at(inside);
    if (block == nullptr || (syncs_memops.value_or(true) && !space->pin(*block))) return false;
    block->syncs_memops = syncs_memops.value_or(block->syncs_memops);
    return true;
  });
}

}  // namespace vramguard::spill
