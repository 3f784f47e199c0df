#pragma once

#include <variant>

#include "shim/spill/arguments.hpp"
#include "shim/spill/closed_kernels.hpp"
#include "shim/spill/devices.hpp"
#include "shim/spill/kernel_costs.hpp"
#include "shim/spill/recordings.hpp"

namespace vramguard::spill {

/// A copy or a fill. An address that it does not have is zero.
struct Transfer {
  std::array<CUdeviceptr, 2> addresses;  ///< Where to, and from where.
  size_t bytes;
};

/// Something that the program is about to queue, and whose addresses can be read.
struct Work {
  CUstream stream;
  std::variant<KernelCall, Transfer, CUgraphExec> what;
  bool is_placed = false;  ///< No more device memory may be taken for it.
};

/// The extents of one device that a piece of work is seen to reach. It may touch others too.
struct Operands {
  uint64_t kind = 0;  ///< Equal for pieces of work that are taken to cost the same.
  std::vector<vmm::Reach> reaches;
  std::vector<uint32_t> offsets;  ///< For a kernel: the argument that each reach begins at.

  std::vector<KernelCosts::Absence> absences(const Space& space) const;
};

/// Finds what work reaches, and what it would lose there on the host. Safe from any thread.
struct Access {
  explicit Access(const Services& services)
      : arguments(services.driver), closed_kernels(services), recordings(services.driver) {}

  Operands operands_of(const Work& work, Device& device, bool is_captured);

  /// For work that the calling thread is submitting.
  bool is_closed(const Work& work);

  /// A graph goes on using what it reaches after PyTorch has called that free. So those blocks are live from
  /// now on.
  void before_capturing(const Work& work, const Devices& devices);

  /// Before any code is unloaded: a later function may get the same handle.
  void forget_kernels() {
    arguments.forget();
    closed_kernels.forget();
  }

  Arguments arguments;
  ClosedKernels closed_kernels;
  KernelCosts costs;
  Recordings recordings;
};

}  // namespace vramguard::spill
