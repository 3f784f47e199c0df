#pragma once

#include <vector>

#include "common/function_ref.hpp"
#include "shim/accounts/request.hpp"

namespace vramguard {

/// Memory that is held before a native is entered, and handed over as the native asks for it.
class Reservation {
 public:
  struct Buffer {
    size_t bytes = 0;
    CUdeviceptr address = 0;  ///< Zero when it is not held.
    Place place = Place::device;
  };

  /// All of it was taken like this, and serves only requests that are alike.
  Kind kind = Kind::pool;
  CUstream stream = nullptr;

  void add(const Buffer& buffer) { buffers_.push_back(buffer); }
  void set_spare(const Buffer& buffer) { spare_ = buffer; }

  /// The buffer that was planned for this request, once. Null if there is none.
  Buffer* planned_for(const Request& request);

  /// The spare stands in for scratch whose size only CUB knows, and serves again each time it is freed.
  const Buffer* take_spare(const Request& request);
  bool return_spare(CUdeviceptr address);

  /// Lets go of the planned buffers not handed over yet, and returns how many there were.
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
