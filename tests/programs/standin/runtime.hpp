// A stand-in for Warp that runs on the simulated driver. It has Warp's linkage (a private runtime that asks
// cuGetProcAddress, calls to its own allocator through the PLT) and Warp's faults, and none of its code.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT void* wp_alloc_device(void* context, size_t bytes, const char* tag);
EXPORT void wp_free_device(void* context, void* address);
EXPORT bool wp_memcpy_d2d(void* context, void* to, void* from, size_t bytes, void* stream);
EXPORT bool wp_memset_device(void* context, void* to, int value, size_t bytes, void* stream);
EXPORT bool wp_cuda_graph_pause_capture(void* context, CUstream stream, CUgraph* graph);
EXPORT bool wp_cuda_graph_resume_capture(void* context, CUstream stream, CUgraph graph);
EXPORT CUstream wp_cuda_context_get_stream(void* context);
EXPORT bool wp_memcpy_h2d(void* context, void* to, const void* from, size_t bytes);
EXPORT bool wp_memcpy_d2h(void* context, void* to, const void* from, size_t bytes, void* stream);

namespace standin {

template <class T>
T* allocate(size_t count, const char* tag = nullptr) {
  return static_cast<T*>(wp_alloc_device(nullptr, count * sizeof(T), tag));
}

/// Frees as Warp 1.20 frees its scratch: straight through the runtime, unless the stream is capturing.
void free_scratch(void* address);

/// A kernel is a lambda. What it captures travels as its arguments, where the guard can see it.
using Captured = std::array<uint64_t, 32>;
CUresult queue_kernel(void (*run)(const void* captured), Captured captured);

template <class Kernel>
CUresult launch(const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= sizeof(Captured));
  Captured captured{};
  std::memcpy(captured.data(), static_cast<const void*>(&kernel), sizeof kernel);
  return queue_kernel([](const void* own) { (*static_cast<const Kernel*>(own))(); }, captured);
}

/// As CUB's first call does, this fails once if an earlier error is still in the runtime. With
/// STANDIN_CUB_NEEDS_ROOM, the very first needs that many MiB, and all fail for good if it lacked them.
bool sizing_call_works();

bool is_capturing();

/// Straight from the runtime, as cuBQL allocates. On failure it raises SIGINT and goes on.
void* allocate_behind_warps_back(size_t bytes);
void free_behind_warps_back(void* address);
int read_behind_warps_back(const int* address);

/// Sorts with scratch from the cache, or leaves the keys as they are if there is none to be had.
void sort_pairs(int* keys, int* values, int count);

/// Returns false, with nothing written, if it gets no scratch.
bool scan(const int* input, int* output, int count);

}  // namespace standin
