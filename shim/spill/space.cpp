// A space's allocations, and the memory that a new one gets.
#include "shim/spill/space.hpp"

#include "cuda/scopes.hpp"

namespace vramguard::spill {
namespace {

constexpr size_t kPooledAlignment = 512;
constexpr size_t kFreesToSettle = 64;

/// What the driver gives, or whole extents for one that fills them.
size_t alignment_of(const Block& block) {
  if (block.bytes % kExtent == 0) return kExtent;
  return block.context != nullptr && block.bytes >= MappedHost::kGranularity ? MappedHost::kGranularity
                                                                             : kPooledAlignment;
}

}  // namespace

Space::Space(const Services& services, Stalls& stalls, CUdevice device, CUdeviceptr base, size_t bytes)
    : device(device),
      backing(services, device, base),
      services_(services),
      stalls_(stalls),
      base_(base),
      bytes_(bytes),
      heap_(bytes) {}

vmm::Reach Space::extents_of(size_t offset, size_t bytes) {
  const auto first = static_cast<uint32_t>(offset / kExtent);
  return {first, static_cast<uint32_t>((offset + bytes - 1) / kExtent) + 1 - first, vmm::kDear};
}

void Space::count_live(size_t offset, size_t bytes, int sign) {
  const vmm::Reach reach = extents_of(offset, bytes);
  const Clock::time_point now = sign < 0 ? Clock::now() : Clock::time_point();
  for (size_t extent = reach.first; extent < reach.end(); ++extent) {
    const size_t part = std::min(offset + bytes, (extent + 1) * kExtent) - std::max(offset, extent * kExtent);
    backing.extents[extent].live_bytes += static_cast<uint64_t>(sign) * part;  // Taking away wraps around.
    backing.extents[extent].freed_at = now;
  }
}

void Space::count_pin(const Block& block, int sign) {
  const vmm::Reach reach = extents_of(block.address - base_, block.taken);
  for (Backing::Extent& extent : std::span(backing.extents).subspan(reach.first, reach.count))
    extent.pins += static_cast<uint32_t>(sign);
}

size_t Space::unmapped_in(const vmm::Reach& reach) const {
  return static_cast<size_t>(std::ranges::count(std::span(backing.extents).subspan(reach.first, reach.count),
                                                false, &Backing::Extent::is_mapped));
}

bool Space::has_idle_extents() const {
  const auto is_idle = [](const Backing::Extent& extent) {
    return extent.is_mapped() && extent.live_bytes == 0;
  };
  return std::ranges::any_of(backing.extents, is_idle);
}

void Space::fill_from_device(const vmm::Reach& reach) {
  for (uint32_t extent = reach.first; extent < reach.end(); ++extent) {
    if (backing.extents[extent].is_mapped()) continue;
    if (is_under_pressure() && room_ == 0) return;
    const bool has_memory = backing.put_on_device(extent);
    room_ = has_memory ? less_or_zero(room_, 1) : 0;
    if (!has_memory) return;
  }
}

void Space::fill_from_idle(const vmm::Reach& reach, bool may_use_device) {
  const auto fill = [&] {
    trim();
    if (is_under_pressure()) room_ = measure_room(0);
    if (may_use_device) fill_from_device(reach);
  };
  fill();
  // Memory whose free is still queued is worth waiting for.
  if (unmapped_in(reach) > 0 && has_idle_extents() && stalls_.run([] {})) fill();
}

std::optional<Error> Space::back(const vmm::Reach& reach, Depth depth) {
  if (backing.extents.size() < reach.end()) backing.extents.resize(reach.end());
  const bool may_use_device = depth <= Depth::host;
  if (may_use_device) fill_from_device(reach);
  if (unmapped_in(reach) == 0 && !is_under_pressure()) return std::nullopt;

  // Under pressure, placement decides whether idle extents give way, unless the host is full too.
  const auto host_objects = [&] { return backing.prepare_host(unmapped_in(reach), depth == Depth::loan); };
  if (!is_under_pressure() || host_objects()) {
    fill_from_idle(reach, may_use_device);
    if (unmapped_in(reach) == 0 && !is_under_pressure()) return std::nullopt;
    if (depth == Depth::device) return Error{"the device is full"};
    if (auto objection = host_objects()) return objection;
  }
  if (unmapped_in(reach) > 0) feel_pressure();
  if (may_use_device) place(0, {&reach, 1});
  for (uint32_t extent = reach.first; extent < reach.end(); ++extent) {
    if (backing.extents[extent].is_mapped()) continue;
    if (auto objection = backing.prepare_host(1, depth == Depth::loan)) return objection;
    if (!backing.put_on_host(extent)) return Error{"the driver cannot map host memory"};
  }
  return std::nullopt;
}

Result<CUdeviceptr> Space::allocate(Block block, Depth depth, FunctionRef<bool(Hold&)> is_usable,
                                    FunctionRef<void(Hold&)> inherit) {
  if (block.bytes > bytes_) return Error{"the device and the host together have less"};
  const size_t alignment = alignment_of(block);
  block.taken = round_up(block.bytes, alignment);
  const auto offset = heap_.find(
      block.taken, alignment, [&](Hold& hold) { return is_usable(hold) || hold.is_over(stalls_.drains()); });
  if (!offset) return Error{"spill has no addresses left"};

  const auto gaps = heap_.take(*offset, block.taken);
  if (auto error = back(extents_of(*offset, block.taken), depth)) {
    for (const auto& gap : gaps) heap_.give(gap);
    trim();
    if (backing.on_host() == 0) backing.release_idle_host_memory();
    return *error;
  }
  for (const auto& gap : gaps) {
    if (gap.hold != nullptr) inherit(*gap.hold);
  }
  count_live(*offset, block.taken, 1);
  block.address = base_ + *offset;
  return blocks_.emplace(block.address, block).first->first;
}

void Space::free(CUdeviceptr address, const std::shared_ptr<Hold>& hold) {
  const Block block = blocks_.extract(address).mapped();
  if (block.is_pinned) count_pin(block, -1);
  if (block.graph != nullptr && !hold->last_users) {
    kept_for_graphs_.push_back(block);
  } else {
    count_live(address - base_, block.taken, -1);
  }
  heap_.give({address - base_, block.taken, hold});
  if (++unsettled_ >= kFreesToSettle) settle();
}

void Space::settle() {
  std::erase_if(kept_for_graphs_, [&](const Block& block) {
    const bool has_ended = block.graph->load();
    if (has_ended) count_live(block.address - base_, block.taken, -1);
    return has_ended;
  });
  heap_.settle([&](Hold& hold) { return hold.is_over(stalls_.drains()); });
  unsettled_ = 0;
}

uint64_t Space::trim(Clock::duration age) {
  return drop_idle({0, static_cast<uint32_t>(backing.extents.size()), 0}, age);
}

void Space::trim(const Block& block, uint64_t after_drain) {
  const vmm::Reach reach = extents_of(block.address - base_, block.taken);
  if (after_drain > stalls_.drains()) {
    late_trims_.emplace(after_drain, reach);
  } else {
    drop_idle(reach, {});
  }
}

void Space::trim_after_drain() {
  while (!late_trims_.empty() && late_trims_.begin()->first <= stalls_.drains())
    drop_idle(late_trims_.extract(late_trims_.begin()).mapped(), {});
}

uint64_t Space::drop_idle(const vmm::Reach& reach, Clock::duration age) {
  settle();
  const size_t before = backing.on_device();
  const Clock::time_point latest = Clock::now() - age;
  for (uint32_t extent = reach.first; extent < reach.end(); ++extent) {
    const Backing::Extent& state = backing.extents[extent];
    if (state.live_bytes == 0 && state.is_mapped() && state.freed_at <= latest && is_clear(extent))
      backing.drop(extent);
  }
  room_ += before - backing.on_device();
  return (before - backing.on_device()) * kExtent;
}

Block* Space::block_at(CUdeviceptr inside) {
  const auto after = blocks_.upper_bound(inside);
  if (after == blocks_.begin()) return nullptr;
  Block& block = std::prev(after)->second;
  return inside - block.address < block.bytes ? &block : nullptr;
}

std::vector<CUdeviceptr> Space::blocks_of(CUcontext context) const {
  std::vector<CUdeviceptr> found;
  for (const auto& [address, block] : blocks_) {
    if (block.context == context) found.push_back(address);
  }
  return found;
}

std::optional<vmm::Reach> Space::reach_from(CUdeviceptr address, size_t most_bytes) {
  const Block* block = block_at(address);
  if (block == nullptr || most_bytes == 0) return std::nullopt;
  return extents_of(address - base_, std::min<size_t>(most_bytes, block->address + block->bytes - address));
}

void Space::leave(CUcontext context) {
  backing.leave(context);
  heap_.settle([&](Hold& hold) {
    if (!hold.is_over(stalls_.drains()) && hold.fence != nullptr && hold.context == context) {
      hold.fence.reset();
      hold.until_drain = stalls_.request_drain();
    }
    return false;
  });
}

void Space::come_back_to(CUcontext context) {
  backing.have_streams();
  const InContext current(services_.driver, context);
  heap_.settle([&](Hold& hold) {
    if (hold.context != context || hold.until_drain <= stalls_.drains()) return false;
    auto fence = std::make_unique<Event>(services_.driver);
    if (fence->record_all(context) != CUDA_SUCCESS) return false;
    hold.fence = std::move(fence);
    hold.is_on_legacy_stream = false;  // The new fence follows every stream, so none may wait for it.
    hold.until_drain = 0;
    return false;
  });
}

}  // namespace vramguard::spill
