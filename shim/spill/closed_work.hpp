#pragma once

#include <memory_resource>

#include "shim/spill/access.hpp"

namespace vramguard::spill {

/// Finds out what one piece of closed work needs of its device's extents. It lives on the stack of the thread
/// that submits the work.
class ClosedWorkReader {
 public:
  /// Reads the work's addresses, which needs no lock.
  ClosedWorkReader(Access& access, const Devices& devices, Device& device, const Work& work);

  /// Nothing if the work must be treated as open after all. The result refers to the reader.
  std::optional<ClosedWork> read(const Space::Lock& lock);

  /// After `read`, for a kernel that reaches a large buffer: what to time it as, to learn if that may stay on
  /// the host.
  std::optional<uint64_t> kind_to_time() const { return kind_to_time_; }

 private:
  struct Pointer {
    CUdeviceptr address;
    uint32_t argument;
    bool is_written;
  };

  void add(const Devices& devices, const Pointer& pointer);
  ClosedWork read_kernel(const KernelCall& call);
  std::optional<ClosedWork> read_transfer(size_t bytes);
  void add_needs(uint64_t offset, uint64_t bytes, bool is_written, bool may_stay_on_host);
  bool is_barely_touched(const KernelCall& call, uint32_t argument, const vmm::Buffer& buffer);

  Access& access_;
  Device& device_;
  const Work& work_;
  std::array<std::byte, 1024> room_;  // Most launches need no more, and so no heap.
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::vector<Pointer> pointers_{&memory_};
  std::pmr::vector<vmm::Operand> operands_{&memory_};
  std::pmr::vector<Need> needs_{&memory_};
  bool reaches_other_device_ = false;
  std::optional<uint64_t> kind_to_time_;
};

}  // namespace vramguard::spill
