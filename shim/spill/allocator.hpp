#pragma once

#include "shim/accounts/request.hpp"
#include "shim/spill/pool_books.hpp"
#include "shim/spill/recordings.hpp"
#include "shim/spill/supply.hpp"
#include "shim/spill/totals.hpp"

namespace vramguard::spill {

/// Movable allocations, with the driver's meaning of stream order and of a graph's memory: addresses are
/// given out again only to work that is sure to come after their free. Safe from any thread.
class Allocator {
 public:
  Allocator(const Services& services, Stalls& stalls, Devices& devices, Totals& totals,
            Recordings& recordings, PoolBooks& pools)
      : services_(services),
        stalls_(stalls),
        devices_(devices),
        totals_(totals),
        recordings_(recordings),
        pools_(pools) {}

  /// Whether movable memory would keep the request's meaning.
  bool could_serve(const Request& request, CUdevice device);

  /// Whether the request is to get movable memory without the driver being asked first.
  bool takes(const Request& request, CUdevice device);

  Result<CUdeviceptr> allocate(const Request& request, CUdevice device, Depth depth);

  /// For a stream that is being captured. It adds no node. Nothing leaves the request to the driver.
  std::optional<CUdeviceptr> allocate_for_graph(size_t bytes, CUstream stream, CUdevice device);

  /// Whether an address is in a movable range, in use or not.
  bool owns(CUdeviceptr address) const { return devices_.containing(address) != nullptr; }
  std::optional<Block> block_at(CUdeviceptr inside) const;

 private:
  using MayPass = FunctionRef<bool(const ReuseFence&)>;

  Result<Blocks::Reservation> make_block(Device& device, Block block, Depth depth, MayPass may_pass);
  Result<CUdeviceptr> allocate_in_order(Device& device, Block block, CUstream stream, Depth depth);

  const Services& services_;
  Stalls& stalls_;
  Devices& devices_;
  Totals& totals_;
  Recordings& recordings_;
  PoolBooks& pools_;
  std::atomic<uint64_t> blocks_made_{0};
};

}  // namespace vramguard::spill
