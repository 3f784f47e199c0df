// What each of the pager's driver calls costs, in µs for each 2 MiB: on an idle device, and beside a long
// copy.
#include <sys/mman.h>

#include <chrono>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "common/function_ref.hpp"
#include "common/sizes.hpp"
#include "tests/vmm/pages.hpp"

using namespace vramguard;

namespace {

constexpr size_t kPage = 2 * kMiB;
constexpr size_t kPages = 256;  // Enough that starting a thread does not show.
constexpr size_t kBytes = kPages * kPage;
constexpr size_t kBatch = 16;
constexpr CUmemAllocationProp kOnDevice{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                        .location = {CU_MEM_LOCATION_TYPE_DEVICE, {0}}};
constexpr CUmemAccessDesc kAccess{kOnDevice.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

void must(CUresult status, int line = __builtin_LINE()) { vmm::Patterns::must(status, line); }

struct When {
  const char* name;
  FunctionRef<void()> prepare;
};

/// Calls `work` for every `step`th page.
void measure(const char* name, const When& when, size_t step, FunctionRef<void(size_t)> work) {
  when.prepare();
  const auto start = std::chrono::steady_clock::now();
  for (size_t page = 0; page < kPages; page += step) work(page);
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  std::printf("%s,_%s %f\n", name, when.name, taken.count() / kPages);
}

void map_and_unmap(CUdeviceptr base, const When& when) {
  std::vector<CUmemGenericAllocationHandle> handles(kPages);
  measure("create", when, 1, [&](size_t n) { must(cuMemCreate(&handles[n], kPage, &kOnDevice, 0)); });
  for (const size_t step : {size_t{1}, kBatch}) {
    measure("map", when, 1, [&](size_t n) { must(cuMemMap(base + n * kPage, kPage, 0, handles[n], 0)); });
    measure(step == 1 ? "set_access" : "set_access_to_16", when, step,
            [&](size_t n) { must(cuMemSetAccess(base + n * kPage, step * kPage, &kAccess, 1)); });
    measure(step == 1 ? "unmap" : "unmap_16", when, step,
            [&](size_t n) { must(cuMemUnmap(base + n * kPage, step * kPage)); });
  }
  measure("release", when, 1, [&](size_t n) { must(cuMemRelease(handles[n])); });
}

void map_batch(CUdeviceptr first) {
  for (size_t n = 0; n < kBatch; ++n) {
    CUmemGenericAllocationHandle handle = 0;
    must(cuMemCreate(&handle, kPage, &kOnDevice, 0));
    must(cuMemMap(first + n * kPage, kPage, 0, handle, 0));
    must(cuMemRelease(handle));
  }
  must(cuMemSetAccess(first, kBatch * kPage, &kAccess, 1));
}

/// All that a restore asks of the driver but its copy. It shows whether the driver lets threads share that.
void map_on_threads(const vmm::Patterns& device, CUdeviceptr base, const When& when) {
  for (const size_t count : {size_t{1}, size_t{2}, size_t{4}}) {
    const auto map_share = [&](size_t thread) {
      device.enter();
      for (size_t page = thread * kBatch; page < kPages; page += count * kBatch)
        map_batch(base + page * kPage);
    };
    measure(("whole_batches,_" + std::to_string(count) + "_at_a_time").c_str(), when, kPages, [&](size_t) {
      std::vector<std::jthread> others;
      for (size_t thread = 1; thread < count; ++thread) others.emplace_back(map_share, thread);
      map_share(0);
    });
    must(cuMemUnmap(base, kBytes));
  }
}

void pin(const When& when) {
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) std::abort();
  madvise(memory, kBytes, MADV_HUGEPAGE);
  measure("fault_in", when, kPages, [&](size_t) { std::memset(memory, 0, kBytes); });
  measure("register", when, kPages,
          [&](size_t) { must(cuMemHostRegister(memory, kBytes, CU_MEMHOSTREGISTER_PORTABLE)); });
  must(cuMemHostUnregister(memory));
  munmap(memory, kBytes);
}

}  // namespace

int main() {
  const vmm::Patterns started;
  CUdeviceptr base = 0;
  CUdeviceptr device = 0;
  void* host = nullptr;
  CUstream stream = nullptr;
  must(cuMemAddressReserve(&base, kBytes, 0, 0, 0));
  must(cuMemAlloc(&device, kBytes));
  must(cuMemHostAlloc(&host, kBytes, 0));
  must(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  const auto wait = [&] { must(cuStreamSynchronize(stream)); };
  const auto start_copies = [&] {  // For each measurement anew, since a call may have waited them out.
    wait();
    for (int n = 0; n < 24; ++n)
      must(cuMemcpyAsync(device, reinterpret_cast<CUdeviceptr>(host), kBytes, stream));
  };
  for (int round = 0; round < 5; ++round) {
    for (const When& when : {When{"idle", wait}, When{"beside_a_copy", start_copies}}) {
      map_and_unmap(base, when);
      map_on_threads(started, base, when);
      pin(when);
    }
  }
}
