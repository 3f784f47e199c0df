#include "shim/accounts/reservation.hpp"

#include <algorithm>
#include <utility>

namespace vramguard {

Reservation::Buffer* Reservation::planned_for(const Request& request) {
  const auto buffer = std::ranges::find(buffers_, request.bytes, &Buffer::bytes);
  if (buffer == buffers_.end() || !suits(request)) return nullptr;
  buffer->bytes = 0;
  return &*buffer;
}

const Reservation::Buffer* Reservation::take_spare(const Request& request) {
  if (spare_.address == 0 || spare_in_use_ || request.bytes > spare_.bytes || !suits(request)) return nullptr;
  spare_in_use_ = true;
  return &spare_;
}

bool Reservation::return_spare(CUdeviceptr address) {
  if (!spare_in_use_ || address != spare_.address) return false;
  spare_in_use_ = false;
  return true;
}

size_t Reservation::release_planned(FunctionRef<void(CUdeviceptr)> release) {
  size_t released = 0;
  for (Buffer& buffer : buffers_) {
    if (buffer.address == 0) continue;
    release(std::exchange(buffer.address, 0));
    ++released;
  }
  return released;
}

void Reservation::release_spare(FunctionRef<void(CUdeviceptr)> release) {
  // One that is still in use has become Warp's, as the sort cache.
  const CUdeviceptr address = std::exchange(spare_.address, 0);
  if (!std::exchange(spare_in_use_, false) && address != 0) release(address);
}

}  // namespace vramguard
