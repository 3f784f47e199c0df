#include "shim/spill/backing.hpp"

namespace vramguard::spill {

Backing::Backing(const Services& services, CUdevice device, CUdeviceptr base)
    : services_(services),
      driver_(services.driver),
      device_(device),
      base_(base),
      mapper_(driver_, device),
      arena_(driver_, services.config.settings, {device, kExtent, SIZE_MAX, true}) {
  // Both need device memory, of which there will be none when they are wanted.
  have_streams();
  if (mapper_.create(MappedHost::kGranularity, cushion_).failed()) cushion_ = 0;
}

bool Backing::have_streams() {
  for (CUstream& stream : streams_) {
    if (stream != nullptr) continue;
    if (streams_context_ == nullptr) streams_context_ = driver_.current_context();
    if (driver_.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS) continue;
    stream = nullptr;
    if (streams_.front() == nullptr) streams_context_ = nullptr;  // It may be one that has ended.
    return false;
  }
  return true;
}

void Backing::leave(CUcontext context) {
  if (context != streams_context_) return;
  for (CUstream stream : std::exchange(streams_, {})) {
    if (stream != nullptr) driver_.cuStreamDestroy(stream);
  }
  streams_context_ = nullptr;
}

CUmemGenericAllocationHandle Backing::new_frame() {
  SideTable& table = services_.accounts.table;
  const uint64_t claimed = services_.limit.applies() ? kExtent : 0;
  if (claimed > 0 && !services_.limit.claim(device_, claimed)) return 0;
  CUmemGenericAllocationHandle frame = 0;
  if (mapper_.create(kExtent, frame).failed()) {
    table.unclaim(device_, claimed);
    return 0;
  }
  table.insert_handle({.address = frame, .bytes = kExtent, .device = device_, .kind = Kind::vmm}, claimed);
  return frame;
}

void Backing::release(CUmemGenericAllocationHandle frame) {
  services_.accounts.table.remove_handle(frame);
  driver_.cuMemRelease(frame);
}

bool Backing::map(uint32_t extent, CUmemGenericAllocationHandle frame, Slot slot) {
  const CUdeviceptr address = address_of(extent);
  if ((frame != 0 ? mapper_.map(address, kExtent, frame) : arena_.map_at(slot, address)).failed())
    return false;
  if (!peers_.empty() &&
      driver_.cuMemSetAccess(address, kExtent, peers_.data(), peers_.size()) != CUDA_SUCCESS) {
    mapper_.unmap(address, kExtent);
    return false;
  }
  extents[extent].frame = frame;
  extents[extent].slot = slot;
  ++(frame != 0 ? on_device_ : on_host_);
  return true;
}

void Backing::map_again(uint32_t extent, CUmemGenericAllocationHandle frame, Slot slot) {
  if (!map(extent, frame, slot))
    services_.config.log.write(LogLevel::error,
                               "spill cannot map a range again; work that touches it will fault");
}

void Backing::unmap(uint32_t extent) {
  Extent& state = extents[extent];
  if (!state.is_mapped()) return;
  mapper_.unmap(address_of(extent), kExtent);
  --(state.is_on_device() ? on_device_ : on_host_);
  state.frame = 0;
  state.slot = {};
}

// If it fails, the extent has what it had.
bool Backing::remap(uint32_t extent, CUmemGenericAllocationHandle frame, Slot slot) {
  const Extent before = extents[extent];
  unmap(extent);
  if (map(extent, frame, slot)) return true;
  if (before.is_mapped()) map_again(extent, before.frame, before.slot);
  return false;
}

bool Backing::put_on_device(uint32_t extent) {
  const CUmemGenericAllocationHandle frame = new_frame();
  if (frame == 0) return false;
  if (map(extent, frame, {})) return true;
  release(frame);
  return false;
}

bool Backing::put_on_host(uint32_t extent) {
  const auto slot = arena_.take();
  if (!slot) return false;
  if (map(extent, 0, *slot)) return true;
  arena_.give_back(*slot);
  return false;
}

void Backing::drop(uint32_t extent) {
  const Extent before = extents[extent];
  unmap(extent);
  if (before.is_on_device()) release(before.frame);
  if (before.is_on_host()) arena_.give_back(before.slot);
}

std::optional<Error> Backing::prepare_host(size_t count, bool is_loan) {
  const size_t missing = less_or_zero(count, arena_.free_slots());
  if (missing == 0) return std::nullopt;
  if (auto objection = services_.host.objection_to(missing * kExtent, is_loan)) return objection;
  if (cushion_ != 0) driver_.cuMemRelease(std::exchange(cushion_, 0));
  for (size_t made = 0; made < missing; ++made) {
    if (const vmm::Status status = arena_.grow(1); status.failed())
      return Error{"spill gets no host memory from the driver"};
    services_.host.in_arenas += kExtent;
  }
  return std::nullopt;
}

void Backing::release_idle_host_memory() {
  const size_t before = arena_.slots();
  arena_.trim();
  services_.host.in_arenas -= (before - arena_.slots()) * kExtent;
}

CUresult Backing::give_access(CUdevice peer) {
  const auto is_peer = [&](const CUmemAccessDesc& access) { return access.location.id == peer; };
  if (peer == device_ || std::ranges::any_of(peers_, is_peer)) return CUDA_SUCCESS;
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, peer}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  for (uint32_t extent = 0; extent < extents.size(); ++extent) {
    if (!extents[extent].is_mapped()) continue;
    if (const CUresult status = driver_.cuMemSetAccess(address_of(extent), kExtent, &access, 1))
      return status;
  }
  peers_.push_back(access);
  return CUDA_SUCCESS;
}

}  // namespace vramguard::spill
