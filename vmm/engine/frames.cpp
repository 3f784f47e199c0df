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

void Frames::release(Frame frame) { driver_.cuMemRelease(frame); }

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

Status Frames::give_access(AddressRange range) const {
  std::unique_lock lock(mutex_);
  const std::vector<CUmemAccessDesc> access = access_;
  lock.unlock();
  return check(driver_, driver_.cuMemSetAccess(range.address, range.bytes, access.data(), access.size()),
               "cannot give the device access to a page");
}

Status Frames::give_access_or_unmap(AddressRange range) const {
  Status status = give_access(range);
  if (status.failed()) driver_.cuMemUnmap(range.address, range.bytes);
  return status;
}

Status Frames::map_frame(const Move& move) const {
  return check(driver_, driver_.cuMemMap(move.range.address, move.range.bytes, 0, move.frame, 0),
               "cannot map a page");
}

Status Frames::map_again(const Move& move) const {
  VRAMGUARD_TRY(map_frame(move));
  return give_access_or_unmap(move.range);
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
