// Random operations from 16 threads on two simulated devices, with forks and injected failures. Between
// rounds the shim's figures must be those of a simple model. Takes a seed, and prints how many calls
// succeeded and failed.
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <barrier>
#include <functional>
#include <mutex>
#include <random>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include "common/sizes.hpp"
#include "tests/programs/loader/check.hpp"

namespace {

using vramguard::kMiB;
using Figure = uint64_t vramguard_usage_t::*;

constexpr int kThreads = 16;
constexpr int kRounds = 12;
constexpr int kSteps = 40;

// A sanitizer's own allocator hangs in a child that was forked while another thread was in it. There, a fork
// waits until the other threads are between steps, and they all start and end together.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kForksAlone = true;
#else
constexpr bool kForksAlone = false;
#endif
std::shared_mutex stepping;

std::array<CUcontext, 2> primaries;
std::atomic<int> successes{0};
std::atomic<int> failures{0};

vramguard_usage_t usage_of(int device) {
  vramguard_usage_t usage{};
  CHECK(find<decltype(vramguard_usage)>(RTLD_DEFAULT, "vramguard_usage")(device, &usage, sizeof usage) == 0);
  return usage;
}

bool worked(CUresult status) {
  CHECK(status == CUDA_SUCCESS || status == CUDA_ERROR_OUT_OF_MEMORY);
  ++(status == CUDA_SUCCESS ? successes : failures);
  return status == CUDA_SUCCESS;
}

/// The model is the list of these.
struct Held {
  int device;
  Figure figure;
  size_t bytes;
  std::function<CUresult()> give_back;
};

class Worker {
 public:
  explicit Worker(unsigned seed) : chance_(seed) {}

  void step() {
    const int device = below(2);
    const int choice = below(100);
    if (choice == 99) return fork_and_allocate(device);
    const std::shared_lock beside_others(stepping);
    cuCtxSetCurrent(primaries.at(device));
    if (choice < 50) return take(device, 2 * kMiB * (1 + below(8)));
    if (choice < 88) return give_back();
    if (choice < 92) return run_graph();
    if (choice < 95) return use_own_context(device);
    if (choice < 98) {
      find<decltype(vramguard_fail_at)>(RTLD_DEFAULT,
                                        "vramguard_fail_at")(std::to_string(1 + below(4)).c_str());
    } else {
      find<decltype(vramguard_reclaim)>(RTLD_DEFAULT, "vramguard_reclaim")(device);
    }
  }

  void give_back() {
    if (held.empty()) return;
    const auto one = held.begin() + below(static_cast<int>(held.size()));
    cuCtxSetCurrent(primaries.at(one->device));
    CHECK(one->give_back() == CUDA_SUCCESS);
    held.erase(one);
  }

  std::vector<Held> held;

 private:
  int below(int count) { return static_cast<int>(chance_() % static_cast<unsigned>(count)); }

  void take(int device, size_t bytes) {
    using Usage = vramguard_usage_t;
    CUdeviceptr address = 0;
    CUarray array = nullptr;
    void* host = nullptr;
    const CUDA_ARRAY_DESCRIPTOR shape{1024, bytes / 1024, CU_AD_FORMAT_UNSIGNED_INT8, 1};
    const auto keep = [&](Figure figure, std::function<CUresult()> undo) {
      held.push_back({device, figure, bytes, std::move(undo)});
    };
    const int kind = below(6);
    if (kind == 0 && worked(cuMemAlloc(&address, bytes)))
      keep(&Usage::plain, [=] { return cuMemFree(address); });
    if (kind == 1 && worked(cuMemAllocManaged(&address, bytes, 1)))
      keep(&Usage::managed, [=] { return cuMemFree(address); });
    if (kind == 2 && worked(cuMemAllocAsync(&address, bytes, nullptr)))
      keep(&Usage::pool_used, [=] { return cuMemFreeAsync(address, nullptr); });
    if (kind == 3 && worked(cuArrayCreate(&array, &shape)))
      keep(&Usage::array, [=] { return cuArrayDestroy(array); });
    if (kind == 4 && worked(cuMemAllocHost(&host, bytes)))
      keep(&Usage::pinned, [=] { return cuMemFreeHost(host); });
    if (kind == 5) take_virtual(below(2), bytes);
  }

  void take_virtual(int device, size_t bytes) {
    const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .location = {CU_MEM_LOCATION_TYPE_DEVICE, {device}}};
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr address = 0;
    if (!worked(cuMemCreate(&handle, bytes, &properties, 0))) return;
    CHECK(cuMemAddressReserve(&address, bytes, 0, 0, 0) == CUDA_SUCCESS &&
          cuMemMap(address, bytes, 0, handle, 0) == CUDA_SUCCESS);
    const bool releases_early = below(2) == 0;
    if (releases_early) cuMemRelease(handle);
    held.push_back({device, &vramguard_usage_t::vmm, bytes, [=] {
                      CHECK(cuMemUnmap(address, bytes) == CUDA_SUCCESS &&
                            cuMemAddressFree(address, bytes) == CUDA_SUCCESS);
                      return releases_early ? CUDA_SUCCESS : cuMemRelease(handle);
                    }});
  }

  void run_graph() {
    CUstream stream = nullptr;
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    CUdeviceptr address = 0;
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    cuMemAllocAsync(&address, kMiB * (1 + below(60)), stream);
    cuMemFreeAsync(address, stream);
    CHECK(cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS);
    cuGraphInstantiate(&executable, graph, 0);
    worked(cuGraphLaunch(executable, stream));
    cuGraphExecDestroy(executable);
    cuGraphDestroy(graph);
    cuStreamDestroy(stream);
  }

  static void use_own_context(int device) {
    CUcontext context = nullptr;
    CUdeviceptr address = 0;
    CHECK(cuCtxCreate(&context, nullptr, 0, device) == CUDA_SUCCESS);
    worked(cuMemAlloc(&address, 2 * kMiB));
    CHECK(cuCtxDestroy(context) == CUDA_SUCCESS);
  }

  static void fork_and_allocate(int device) {
    std::unique_lock alone(stepping, std::defer_lock);
    if (kForksAlone) alone.lock();
    cuCtxSetCurrent(primaries.at(device));
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      CUdeviceptr address = 0;
      CHECK(usage_of(device).plain == 0 && shim_stat("requests") == 0);
      const bool got = worked(cuMemAlloc(&address, 512));
      CHECK(usage_of(device).plain == (got ? 512U : 0U));
      _exit(0);
    }
    int status = 1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }

  std::mt19937 chance_;
};

void compare(const std::vector<Worker>& workers, int device) {
  using Usage = vramguard_usage_t;
  Usage model{};
  for (const Worker& worker : workers) {
    for (const Held& one : worker.held) model.*one.figure += one.device == device ? one.bytes : 0;
  }
  const Usage usage = usage_of(device);
  for (const Figure figure :
       {&Usage::plain, &Usage::managed, &Usage::pool_used, &Usage::array, &Usage::pinned, &Usage::vmm}) {
    CHECK(usage.*figure == model.*figure);
  }
  CHECK(usage.held - usage.managed == usage.driver_total - usage.driver_free);
  CHECK(usage.held <= usage.limit);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  cuInit(0);
  for (int device = 0; device < 2; ++device)
    CHECK(cuDevicePrimaryCtxRetain(&primaries.at(device), device) == CUDA_SUCCESS);
  std::vector<Worker> workers;
  workers.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) workers.emplace_back(std::stoul(argv[1]) * kThreads + i);

  compare(workers, 0);
  for (int round = 0; round <= kRounds; ++round) {
    std::vector<std::thread> threads;
    threads.reserve(kThreads);
    std::barrier together(kThreads + 1);
    for (Worker& worker : workers) {
      threads.emplace_back([&] {
        together.arrive_and_wait();
        for (int step = 0; step < kSteps && round < kRounds; ++step) worker.step();
        while (round == kRounds && !worker.held.empty()) worker.give_back();
        together.arrive_and_wait();
      });
    }
    together.arrive_and_wait();
    together.arrive_and_wait();
    for (std::thread& thread : threads) thread.join();
    for (int device = 0; device < 2; ++device) compare(workers, device);
  }
  std::printf("%d %d\n", successes.load(), failures.load());
}
