#include "planner/free_memory.hpp"

namespace vramguard {

Reserve measure_pools(const Driver& driver, std::span<const CUmemoryPool> pools) {
  Reserve sum;
  for (CUmemoryPool pool : pools) {
    Reserve one;
    driver.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &one.reserved);
    driver.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &one.used);
    sum = {sum.reserved + one.reserved, sum.used + one.used};
  }
  return sum;
}

Reserve measure_graphs(const Driver& driver, CUdevice device) {
  Reserve reserve;
  driver.cuDeviceGetGraphMemAttribute(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &reserve.reserved);
  driver.cuDeviceGetGraphMemAttribute(device, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, &reserve.used);
  return reserve;
}

FreeMemory measure_free_memory(const Driver& driver, CUdevice device, std::span<const CUmemoryPool> pools,
                               uint64_t survivors) {
  const size_t driver_free = driver.free_bytes().value_or(0);
  Reserve graphs = measure_graphs(driver, device);
  graphs.used = std::min(graphs.used, survivors);
  return {driver_free, measure_pools(driver, pools).idle(), graphs.idle()};
}

}  // namespace vramguard
