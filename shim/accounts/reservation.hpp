#pragma once

#include <utility>
#include <vector>

#include "common/function_ref.hpp"
#include "shim/accounts/request.hpp"

namespace vramguard {

/// The buffers that were reserved before a native was entered, which are handed over as it asks for them.
/// Whatever is not handed over must be given back with the two `release` methods.
class Reservation {
 public:
  struct Buffer {
    size_t bytes = 0;
    CUdeviceptr address = 0;  ///< Zero once it is handed over or released, or if it could not be had.
    Place place = Place::device;
  };

  /// Every buffer was allocated with this kind and stream, and serves only requests with the same.
  Kind kind = Kind::pool;
  CUstream stream = nullptr;

  void add(const Buffer& buffer) { buffers_.push_back(buffer); }
  void set_spare(const Buffer& buffer) { spare_ = buffer; }

  /// The buffer that was planned for a request of this size, or null. Each is returned only once.
  Buffer* planned_for(const Request& request) {
    const auto buffer = std::ranges::find(buffers_, request.bytes, &Buffer::bytes);
    if (buffer == buffers_.end() || !suits(request)) return nullptr;
    buffer->bytes = 0;
    return &*buffer;
  }

  /// The spare stands in for scratch whose size only CUB knows, and serves again each time it is freed.
  const Buffer* take_spare(const Request& request) {
    if (spare_.address == 0 || spare_in_use_ || request.bytes > spare_.bytes || !suits(request))
      return nullptr;
    spare_in_use_ = true;
    return &spare_;
  }

  bool return_spare(CUdeviceptr address) {
    if (!spare_in_use_ || address != spare_.address) return false;
    spare_in_use_ = false;
    return true;
  }

  /// Releases the planned buffers that were not handed over, and returns how many there were.
  size_t release_planned(FunctionRef<void(CUdeviceptr)> release) {
    size_t released = 0;
    for (Buffer& buffer : buffers_) {
      if (buffer.address == 0) continue;
      release(std::exchange(buffer.address, 0));
      ++released;
    }
    return released;
  }

  void release_spare(FunctionRef<void(CUdeviceptr)> release) {
    // One that is still in use has become Warp's, as the sort cache.
    const CUdeviceptr address = std::exchange(spare_.address, 0);
    if (!std::exchange(spare_in_use_, false) && address != 0) release(address);
  }

 private:
  bool suits(const Request& request) const {
    return request.substitutable && request.kind == kind && request.stream == stream;
  }

  std::vector<Buffer> buffers_;
  Buffer spare_;
  bool spare_in_use_ = false;
};

}  // namespace vramguard
