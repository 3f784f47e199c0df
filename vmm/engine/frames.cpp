#include "vmm/engine/frames.hpp"

#include <algorithm>

#include "vmm/engine/host_block.hpp"

namespace vramguard::vmm {

Frames::Frames(const Driver& driver, CUdevice device, bool keeps_frames)
    : driver_(driver), keeps_frames_(keeps_frames), properties_(memory_on(device)) {
  add_peer(device);
}

Status Frames::granularity(size_t& bytes) const {
  return check(driver_,
               driver_.cuMemGetAllocationGranularity(&bytes, &properties_, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
               "cannot read the device's granularity");
}

Status Frames::create(size_t bytes, Frame& frame) {
  return check(driver_, driver_.cuMemCreate(&frame, bytes, &properties_, 0),
               "cannot get device memory for a page");
}

void Frames::release(Frame frame) {
  std::unique_lock lock(mutex_);
  const auto door = back_doors_.extract(frame);
  lock.unlock();
  if (!door.empty()) {
    driver_.cuMemUnmap(door.mapped().address, door.mapped().bytes);
    driver_.cuMemAddressFree(door.mapped().address, door.mapped().bytes);
  }
  driver_.cuMemRelease(frame);
}

Status Frames::find_back_door(const Move& move, CUdeviceptr& address) {
  if (const std::scoped_lock lock(mutex_); back_doors_.contains(move.frame)) {
    address = back_doors_.at(move.frame).address;
    return {};
  }
  Move door{.range = {0, move.range.bytes}, .frame = move.frame};
  VRAMGUARD_TRY(check(driver_, driver_.cuMemAddressReserve(&door.range.address, door.range.bytes, 0, 0, 0),
                      "cannot reserve addresses for a page"));
  Status status = map_again(door);
  if (status.failed()) {
    driver_.cuMemAddressFree(door.range.address, door.range.bytes);
    return status;
  }
  address = door.range.address;
  const std::scoped_lock lock(mutex_);
  back_doors_.emplace(move.frame, door.range);
  return {};
}

Status Frames::take(Move& move) {
  if (const std::scoped_lock lock(mutex_); spares_.contains(move.range.bytes)) {
    move.frame = spares_.extract(move.range.bytes).mapped();
    return {};
  }
  Frame frame = 0;
  VRAMGUARD_TRY(create(move.range.bytes, frame));
  move.frame = frame;
  return {};
}

void Frames::give_back(Move& move) {
  const Frame frame = std::exchange(move.frame, 0);
  if (frame == 0 || !keeps_frames_) return;
  if (const std::scoped_lock lock(mutex_); is_recycling_) {
    spares_.emplace(move.range.bytes, frame);
    return;
  }
  release(frame);
}

void Frames::recycle(bool is_on) {
  std::unique_lock lock(mutex_);
  is_recycling_ = is_on;
  const auto spares = std::exchange(spares_, {});
  lock.unlock();
  for (const auto& [bytes, frame] : spares) release(frame);
}

bool Frames::add_peer(CUdevice peer) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::any_of(access_, [&](const auto& known) { return known.location.id == peer; }))
    return false;
  access_.push_back({{CU_MEM_LOCATION_TYPE_DEVICE, {peer}}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
  return true;
}

void Frames::remove_peer(CUdevice peer) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(access_, [&](const auto& known) { return known.location.id == peer; });
}

bool Frames::has_peers() const {
  const std::scoped_lock lock(mutex_);
  return access_.size() > 1;
}

Status Frames::give_access(AddressRange range, bool is_read_only) const {
  std::unique_lock lock(mutex_);
  std::vector<CUmemAccessDesc> access = access_;
  lock.unlock();
  for (CUmemAccessDesc& one : access) one.flags = is_read_only ? CU_MEM_ACCESS_FLAGS_PROT_READ : one.flags;
  return check(driver_, driver_.cuMemSetAccess(range.address, range.bytes, access.data(), access.size()),
               "cannot give the device access to a page");
}

Status Frames::give_access_or_unmap(AddressRange range, bool is_read_only) const {
  Status status = give_access(range, is_read_only);
  if (status.failed()) driver_.cuMemUnmap(range.address, range.bytes);
  return status;
}

Status Frames::map_frame(const Move& move) const {
  return check(driver_, driver_.cuMemMap(move.range.address, move.range.bytes, 0, move.frame, 0),
               "cannot map a page");
}

Status Frames::map_again(const Move& move) const {
  VRAMGUARD_TRY(map_frame(move));
  return give_access_or_unmap(move.range, move.is_read_only);
}

Status Frames::map_on_host(Move& move) const {
  VRAMGUARD_TRY(check(driver_, move.slot.block->mapped()->map_at(move.range.address),
                      "cannot map an evicted page's host memory"));
  if (has_peers()) VRAMGUARD_TRY(give_access_or_unmap(move.range));
  move.is_mapped_on_host = true;
  return {};
}

Status Frames::map(std::span<Move> moves) {
  Status status;
  size_t mapped = 0;
  for (; mapped < moves.size(); ++mapped) {
    Move& move = moves[mapped];
    // The frame comes first: on a full device the extent then keeps its mapping on the host throughout.
    status = take(move);
    if (status.failed()) break;
    if (move.is_mapped_on_host) status = unmap(move);
    if (!status.failed()) status = map_frame(move);
    if (!keeps_frames_) release(move.frame);
    if (status.failed()) break;
  }
  // Access is the dearest step, and costs a quarter less for neighbours together.
  for (size_t next = 0; next < mapped && !status.failed();) {
    AddressRange run{moves[next].range.address, 0};
    while (next < mapped && moves[next].range.address == run.address + run.bytes)
      run.bytes += moves[next++].range.bytes;
    status = give_access(run);
  }
  if (!status.failed()) return status;
  for (Move& move : moves.first(mapped)) unmap(move);
  for (Move& move : moves) give_back(move);
  return status;
}

Status Frames::unmap(Move& move) const {
  VRAMGUARD_TRY(
      check(driver_, driver_.cuMemUnmap(move.range.address, move.range.bytes), "cannot unmap a page"));
  move.is_mapped_on_host = false;
  return {};
}

}  // namespace vramguard::vmm
