#pragma once

#include "cuda/scopes.hpp"
#include "vmm/engine/copies.hpp"

namespace vramguard::vmm {

/// Pages from `first` up to `end`, within the range.
struct Span {
  size_t first;
  size_t end;
};

/// What a pager holds of the driver from its start to its end: a context, addresses, and two streams.
class Range : Immovable {
 public:
  /// For the pager's own driver calls, which must not break a capture that the program has open.
  struct Scope {
    explicit Scope(const Range& range) : relaxed(range.driver_), current(range.driver_, range.context) {}

    RelaxedCapture relaxed;
    InContext current;
  };

  explicit Range(const Driver& driver) : driver_(driver) {}
  ~Range();

  /// The configuration has its defaults filled in.
  Status open(const GpuVmmConfig& config);

  CUdeviceptr address_of(size_t page) const { return base + page * page_size; }
  Streams streams() const { return {context, transfer, transfer, compute}; }

  CUcontext context = nullptr;
  CUdeviceptr base = 0;
  size_t page_size = 0;
  size_t pages = 0;
  CUstream transfer = nullptr;
  CUstream compute = nullptr;

 private:
  const Driver& driver_;
  CUdevice device_ = 0;
};

}  // namespace vramguard::vmm
