// A demand pager for device memory: a huge range of addresses, of which only the pages that were touched have
// memory. Installed as <vramguard/vmm.hpp>. docs/pager.md is its manual.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

/// As the runtime declares it, so that the streams can be named without its headers.
using cudaStream_t = CUstream;

#pragma GCC visibility push(default)

namespace vramguard::vmm {

struct Status {
  CUresult code = CUDA_SUCCESS;
  std::string message;

  bool failed() const { return code != CUDA_SUCCESS; }
};

/// Where pages go beyond pinned host memory. It is called from several threads, but never twice at once for
/// one page. A call that fails must change nothing.
class PageStore {
 public:
  virtual ~PageStore() = default;

  /// Lists the pages that it has.
  virtual Status open(size_t page_size, std::vector<size_t>& pages) = 0;
  virtual Status put(size_t page, const void* data) = 0;
  virtual Status get(size_t page, void* data) = 0;
  virtual Status erase(size_t page) = 0;

  /// What was put and erased so far outlasts the process.
  virtual Status flush() = 0;
};

/// Zero or empty is each field's default.
struct GpuVmmConfig {
  size_t va_size_bytes = size_t{512} << 30;  ///< Rounded up to whole pages.
  size_t page_size = size_t{2} << 20;        ///< A multiple of the device's granularity.
  int fill_value = 0;                        ///< Each int of a page that is touched for the first time.
  int device = 0;
  size_t prefetch_window = 0;  ///< Touching a page also brings in this many after it.
  bool use_cte = false;        ///< The store is IOWarp's Context Transfer Engine, whose runtime must be up.

  /// Past this, the pages that were touched longest ago are evicted. Default: no bound.
  size_t max_resident_bytes = 0;
  size_t max_host_bytes = 0;  ///< Past this, cold pages go on to the store. Default: 256 MiB with a store.
  bool map_evicted = false;   ///< Kernels can read and write an evicted page in place, in host memory.
  std::string store_path;     ///< The store is this folder on disk.
  std::shared_ptr<PageStore> store;  ///< The store is the program's own.
  std::string cte_tag;     ///< The name that the pages have in the engine. Default: "vramguard-vmm-DEVICE".
  std::string cte_python;  ///< An interpreter that has iowarp-core. Default: "python3".
};

struct GpuVmmCounters {
  uint64_t hits = 0;  ///< Touches of a page that was on the device.
  uint64_t fills = 0;
  uint64_t restores = 0;
  uint64_t evictions = 0;
  uint64_t automatic_evictions = 0;  ///< Of those, to stay within `max_resident_bytes`.
  uint64_t prefetches = 0;           ///< Of the fills and restores.
  uint64_t store_reads = 0;
  uint64_t store_writes = 0;
  uint64_t resident_bytes = 0;
  uint64_t peak_resident_bytes = 0;
  uint64_t host_bytes = 0;  ///< Pinned, whether or not a page is in it.
};

/// Every method is safe to call from any thread. One that fails leaves every page's data intact, and a
/// message for `getLastError`. Before `init`, after `destroy` and out of bounds, a getter gives zero, null or
/// false, and a message.
class GpuVirtualMemoryManager {
 public:
  GpuVirtualMemoryManager();
  ~GpuVirtualMemoryManager();
  GpuVirtualMemoryManager(const GpuVirtualMemoryManager&) = delete;
  GpuVirtualMemoryManager& operator=(const GpuVirtualMemoryManager&) = delete;

  /// Works in the device's primary context, which is the CUDA runtime's.
  CUresult init(const GpuVmmConfig& config = GpuVmmConfig());

  /// With a store it first flushes, and if that fails, destroys nothing. `destroy(false)` does not flush.
  CUresult destroy(bool flush_first = true);

  CUresult touchPage(size_t page);
  CUresult touchRange(size_t offset, size_t bytes);
  /// Later work on the compute stream waits for the page.
  CUresult touchPageAsync(size_t page);

  /// Each comes after the work that is on the compute stream. A page that is not on the device is left as it
  /// is.
  CUresult evictPage(size_t page);
  CUresult evictRange(size_t offset, size_t bytes);
  CUresult evictPageAsync(size_t page);

  /// Touches the pages, and keeps them from eviction until they are unpinned as often.
  CUresult pinRange(size_t offset, size_t bytes);
  CUresult unpinRange(size_t offset, size_t bytes);

  /// Drops the contents of whole pages, wherever they are.
  CUresult discardRange(size_t offset, size_t bytes);

  /// Writes every page to the store, as the compute stream's work so far leaves it, to outlast the process.
  CUresult flush();

  /// Pins host memory ahead of need, and unpins what no page is in.
  CUresult reserveHost(size_t bytes);
  CUresult trimHost();

  CUdeviceptr getBasePtr() const;
  CUdeviceptr getPagePtr(size_t page) const;
  size_t getPageSize() const;
  size_t getTotalPages() const;
  size_t getMappedPageCount() const;
  /// In host memory or in the store.
  size_t getEvictedPageCount() const;
  bool isMapped(size_t page) const;
  bool isEvictedToHost(size_t page) const;
  GpuVmmCounters getCounters() const;

  /// Each is a cudaStream_t too.
  CUstream getTransferStream() const;
  CUstream getComputeStream() const;

  /// Waits for the asynchronous calls so far, and returns the first failure among them since it was last
  /// called.
  CUresult syncTransfer();
  CUresult syncCompute();

  /// Why this thread's latest failed call failed.
  static std::string getLastError();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace vramguard::vmm

#pragma GCC visibility pop
