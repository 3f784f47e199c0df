// The simulated libnvidia-ml.so.1: memory and processes, as the simulated driver has them.
#pragma GCC visibility push(default)
#include <nvml.h>
#pragma GCC visibility pop

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <utility>
#include <vector>

#include "common/function_ref.hpp"
#include "common/sim_spec.hpp"
#include "cuda/sim/api.hpp"

namespace {

using vramguard::FunctionRef;
using vramguard::sim::Card;
using Processes = std::vector<nvmlProcessInfo_t>;

constinit std::atomic<int> users{0};

/// A handle is the card's index plus one.
unsigned index_of(nvmlDevice_t handle) {
  return static_cast<unsigned>(reinterpret_cast<uintptr_t>(handle) - 1);
}

nvmlReturn_t on_card(nvmlDevice_t handle, const void* output, FunctionRef<nvmlReturn_t(const Card&)> body) {
  if (users.load() == 0) return NVML_ERROR_UNINITIALIZED;
  Card card{};
  return output != nullptr && vramguard_sim_describe_card(index_of(handle), &card) == CUDA_SUCCESS
             ? body(card)
             : NVML_ERROR_INVALID_ARGUMENT;
}

Processes processes_on(const Card& card) {
  Processes processes;
  const auto add = [](void* list, unsigned pid, uint64_t bytes) {
    static_cast<Processes*>(list)->push_back({pid, bytes});
  };
  vramguard_sim_list_processes(card.device, add, &processes);
  return processes;
}

template <class Memory>
nvmlReturn_t measure(nvmlDevice_t handle, Memory* memory) {
  return on_card(handle, memory, [&](const Card& card) {
    if (card.is_integrated) return NVML_ERROR_NOT_SUPPORTED;
    memory->total = card.total_bytes;
    memory->used = 0;
    for (const nvmlProcessInfo_t& process : processes_on(card)) memory->used += process.usedGpuMemory;
    memory->free = memory->total - memory->used;
    return NVML_SUCCESS;
  });
}

}  // namespace

nvmlReturn_t nvmlInit() {
  cuInit(0);  // It fails where all cards are hidden, and NVML still shows them.
  if (Card first{}; vramguard_sim_describe_card(0, &first) != CUDA_SUCCESS)
    return NVML_ERROR_DRIVER_NOT_LOADED;
  ++users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  if (users.load() == 0) return NVML_ERROR_UNINITIALIZED;
  --users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned int index, nvmlDevice_t* device) {
  auto* const handle = reinterpret_cast<nvmlDevice_t>(uintptr_t{index} + 1);
  return on_card(handle, device, [&](const Card&) {
    *device = handle;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned int length) {
  return on_card(device, uuid, [&](const Card&) {
    const int needed = std::snprintf(uuid, length, "%s", vramguard::sim_card_uuid(index_of(device)).c_str());
    return std::cmp_less(needed, length) ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
  });
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> name{};
  if (users.load() == 0) return NVML_ERROR_UNINITIALIZED;
  for (unsigned index = 0; nvmlDeviceGetHandleByIndex(index, device) == NVML_SUCCESS; ++index) {
    nvmlDeviceGetUUID(*device, name.data(), name.size());
    if (std::strcmp(name.data(), uuid) == 0) return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return measure(device, memory);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory != nullptr) memory->reserved = 0;
  return measure(device, memory);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned int* infoCount,
                                                  nvmlProcessInfo_t* infos) {
  return on_card(device, infoCount, [&](const Card& card) {
    const Processes processes = processes_on(card);
    if (std::exchange(*infoCount, processes.size()) < processes.size()) return NVML_ERROR_INSUFFICIENT_SIZE;
    std::ranges::copy(processes, infos);
    return NVML_SUCCESS;
  });
}
