#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace vramguard::warp {

/// The latest arrays that Warp's Python has allocated on this thread since its last kernel, and that
/// no copy or fill has written to.
///
/// Just before a sparse native, Python replaces the destination's arrays that are too small with unwritten
/// ones. So that matrix is half built if the native fails, however early.
class NewArrays {
 public:
  void add(uint64_t address) { addresses_[count_++ % addresses_.size()] = address; }
  void remove(uint64_t address) {
    if (count_ > 0) std::ranges::replace(addresses_, address, 0);
  }
  void clear() { count_ = 0; }

  bool contains(uint64_t address) const {
    const auto* end = addresses_.begin() + std::min(count_, addresses_.size());
    return address != 0 && std::find(addresses_.begin(), end, address) != end;
  }

 private:
  size_t count_ = 0;
  std::array<uint64_t, 8> addresses_{};
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local NewArrays new_arrays;

}  // namespace vramguard::warp
