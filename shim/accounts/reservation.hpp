#pragma once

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
  Buffer* planned_for(const Request& request);

  /// The spare stands in for scratch whose size only CUB knows, and serves again each time it is freed.
  const Buffer* take_spare(const Request& request);
  bool return_spare(CUdeviceptr address);

  /// Releases the planned buffers that were not handed over, and returns how many there were.
  size_t release_planned(FunctionRef<void(CUdeviceptr)> release);
  void release_spare(FunctionRef<void(CUdeviceptr)> release);

 private:
  bool suits(const Request& request) const {
    return request.substitutable && request.kind == kind && request.stream == stream;
  }

  std::vector<Buffer> buffers_;
  Buffer spare_;
  bool spare_in_use_ = false;
};

}  // namespace vramguard
