// `pager_speed GiB link`, `pager_speed GiB baseline PAGE_MiB` or `pager_speed GiB pager PAGE_MiB`.
// For each line of input it moves that much to the host and back, and prints the two speeds in GB/s.
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "common/function_ref.hpp"
#include "common/sizes.hpp"
#include "tests/vmm/pages.hpp"
#include "vmm/vmm.hpp"

using namespace vramguard;
using namespace vramguard::vmm;

namespace {

void must(CUresult status, int line = __builtin_LINE()) {
  if (status != CUDA_SUCCESS) std::fprintf(stderr, "%s\n", GpuVirtualMemoryManager::getLastError().c_str());
  Patterns::must(status, line);
}

double speed(size_t bytes, FunctionRef<void()> work) {
  must(cuCtxSynchronize());
  const auto start = std::chrono::steady_clock::now();
  work();
  must(cuCtxSynchronize());
  return static_cast<double>(bytes) / 1e9 /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void take_turns(size_t bytes, FunctionRef<void()> out, FunctionRef<void()> in) {
  for (std::string line; std::getline(std::cin, line);) {
    const double outward = speed(bytes, out);
    std::printf("speeds %f %f\n", outward, speed(bytes, in));
  }
}

void plain_copies(size_t bytes) {
  CUdeviceptr device = 0;
  void* pinned = nullptr;
  must(cuMemAlloc(&device, bytes));
  must(cuMemHostAlloc(&pinned, bytes, 0));
  const auto host = reinterpret_cast<CUdeviceptr>(pinned);
  take_turns(
      bytes, [&] { must(cuMemcpyAsync(host, device, bytes, nullptr)); },
      [&] { must(cuMemcpyAsync(device, host, bytes, nullptr)); });
}

/// Each page has a pinned buffer of its own, and each step waits for the one before.
void page_at_a_time(size_t bytes, size_t page) {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, {0}}};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr base = 0;
  must(cuMemAddressReserve(&base, bytes, 0, 0, 0));
  std::vector<void*> saved(bytes / page);
  const auto bring = [&] {
    for (size_t n = 0; n < saved.size(); ++n) {
      CUmemGenericAllocationHandle handle = 0;
      must(cuMemCreate(&handle, page, &properties, 0));
      must(cuMemMap(base + n * page, page, 0, handle, 0));
      must(cuMemRelease(handle));
      must(cuMemSetAccess(base + n * page, page, &access, 1));
      if (saved[n] == nullptr) continue;
      must(cuMemcpyHtoD(base + n * page, saved[n], page));
      must(cuMemFreeHost(saved[n]));
    }
  };
  const auto evict = [&] {
    for (size_t n = 0; n < saved.size(); ++n) {
      must(cuMemHostAlloc(&saved[n], page, 0));
      must(cuMemcpyDtoH(saved[n], base + n * page, page));
      must(cuMemUnmap(base + n * page, page));
    }
  };
  bring();
  take_turns(bytes, evict, bring);
}

void pager(const Patterns& patterns, size_t bytes, size_t page) {
  GpuVirtualMemoryManager vmm;
  must(vmm.init({.page_size = page}));
  const auto bring = [&] { must(vmm.touchRange(0, bytes)); };
  bring();
  patterns.write(vmm.getBasePtr(), bytes, 1, vmm.getComputeStream());
  take_turns(bytes, [&] { must(vmm.evictRange(0, bytes)); }, bring);
  patterns.check(vmm.getBasePtr(), bytes, 1, vmm.getComputeStream());
  if (patterns.wrong_words() > 0) std::abort();
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const auto bytes = static_cast<size_t>(std::stod(argv[1]) * kGiB);
  const std::string way = argv[2];
  setlinebuf(stdout);
  const Patterns patterns;
  if (way == "link") plain_copies(bytes);
  if (way == "baseline") page_at_a_time(bytes, std::stoul(argv[3]) * kMiB);
  if (way == "pager") pager(patterns, bytes, std::stoul(argv[3]) * kMiB);
}
