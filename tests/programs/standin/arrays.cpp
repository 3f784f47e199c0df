// The stand-in's natives that work on arrays. Scratch is always written, so that a bad buffer faults.
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

#include "tests/programs/standin/runtime.hpp"

namespace standin {
namespace {

struct Cached {
  char* memory = nullptr;
  size_t bytes = 0;
};
std::mutex cache_mutex;
std::map<CUstream, Cached> sort_cache;

char* cached_scratch(size_t bytes) {
  const std::scoped_lock lock(cache_mutex);
  Cached& cached = sort_cache[wp_cuda_context_get_stream(nullptr)];
  if (cached.bytes < bytes) {
    if (cached.memory != nullptr) wp_free_device(nullptr, cached.memory);
    cached.memory = allocate<char>(bytes, "(native:sort)");
    cached.bytes = cached.memory != nullptr ? bytes : 0;
  }
  return cached.memory;
}

/// CUB takes null scratch as a question about its size, and does no work.
template <class Kernel>
void with_unchecked_scratch(size_t bytes, const Kernel& kernel) {
  if (!sizing_call_works()) return;
  char* scratch = allocate<char>(bytes);
  if (scratch != nullptr) launch([=] { std::memset(scratch, 0, bytes), kernel(); });
  free_scratch(scratch);
}

}  // namespace

void sort_pairs(int* keys, int* values, int count) {
  const size_t bytes = static_cast<size_t>(count) / 4 + 1000;
  char* scratch = sizing_call_works() ? cached_scratch(bytes) : nullptr;
  if (scratch == nullptr) return;
  launch([=] {
    std::memset(scratch, 0, bytes);
    std::vector<std::pair<int, int>> pairs(static_cast<size_t>(count));
    for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = {keys[i], values[i]};
    std::ranges::sort(pairs);
    for (size_t i = 0; i < pairs.size(); ++i) std::tie(keys[i], values[i]) = pairs[i];
  });
}

bool scan(const int* input, int* output, int count) {
  char* scratch = sizing_call_works() ? allocate<char>(700, "(native:scan)") : nullptr;
  if (scratch == nullptr) return false;
  launch([=] { *scratch = 0, std::partial_sum(input, input + count, output); });
  free_scratch(scratch);
  return true;
}

}  // namespace standin

using namespace standin;

EXPORT void standin_drop_sort_cache() {
  const std::scoped_lock lock(cache_mutex);
  wp_free_device(nullptr, std::exchange(sort_cache[wp_cuda_context_get_stream(nullptr)], {}).memory);
}

EXPORT void wp_radix_sort_pairs_int_device(int* keys, int* values, int count, int, int, int) {
  sort_pairs(keys, values, count);
}

EXPORT bool wp_array_scan_int_device(const int* input, int* output, int count, int, int, int, bool) {
  return scan(input, output, count);
}

EXPORT bool wp_array_scan_int_device_temp_storage_size(void*, int, size_t* bytes) {
  *bytes = 700;
  return sizing_call_works();
}

EXPORT void wp_array_sum_float_device(const float* input, float* output, int count, int, int) {
  with_unchecked_scratch(900, [=] { *output = std::accumulate(input, input + count, 0.0F); });
}

EXPORT void wp_bsr_matrix_from_triplets_device(int, int, int row_count, int, int count, const int*,
                                               const int* rows, const int* columns, const void*, uint64_t,
                                               bool, int* sums, int*, int* offsets, const int*,
                                               int* sorted_columns) {
  const auto n = static_cast<size_t>(count);
  auto* keys = allocate<int64_t>(2 * n);
  int* unique = allocate<int>(1);
  int* first_order = sums != nullptr ? sums : allocate<int>(n);
  int* second_order = sums != nullptr ? sums : allocate<int>(n);
  launch([=] {
    for (size_t i = 0; i < n; ++i) keys[i] = int64_t{rows[i]} << 32 | columns[i];
    *unique = first_order[n - 1] = second_order[n - 1] = count;
  });
  with_unchecked_scratch(n / 4 + 1000, [=] { std::sort(keys, keys + n); });
  with_unchecked_scratch(n / 64 + 700,
                         [=] { *unique = static_cast<int>(std::unique(keys, keys + n) - keys); });
  launch([=] {
    for (int row = 0; row <= row_count; ++row) {
      offsets[row] = static_cast<int>(std::lower_bound(keys, keys + *unique, int64_t{row} << 32) - keys);
    }
    for (int i = 0; i < *unique; ++i) sorted_columns[i] = static_cast<int>(keys[i] & INT32_MAX);
  });
  if (sums != nullptr) {
    with_unchecked_scratch(700, [=] { std::iota(sums, sums + n, 1); });
  } else {
    for (int* order : {second_order, first_order}) wp_free_device(nullptr, order);
  }
  wp_free_device(nullptr, unique);
  wp_free_device(nullptr, keys);
}

/// Drops the entries whose column is negative. Its scratch comes after it has begun to rewrite the matrix.
EXPORT void wp_bsr_compress_inplace_device(int row_count, int, int, int, int count, bool, uint64_t, bool,
                                           int* offsets, int*, int* columns, void*, bool) {
  int* kept = allocate<int>(static_cast<size_t>(row_count) + 1);
  launch([=] {
    for (int row = 0; row < row_count; ++row) {
      kept[row] = static_cast<int>(std::count_if(columns + offsets[row], columns + offsets[row + 1],
                                                 [](int column) { return column >= 0; }));
    }
  });
  with_unchecked_scratch(700, [=] { std::exclusive_scan(kept, kept + row_count + 1, offsets, 0); });
  with_unchecked_scratch(
      900, [=] { std::stable_partition(columns, columns + count, [](int c) { return c >= 0; }); });
  wp_free_device(nullptr, kept);
}

EXPORT void wp_memtile_device(void*, char* output, const void* value, size_t bytes, size_t count) {
  CUstream stream = wp_cuda_context_get_stream(nullptr);
  CUgraph paused = nullptr;
  if (is_capturing()) wp_cuda_graph_pause_capture(nullptr, stream, &paused);
  char* staged = allocate<char>(bytes);
  if (staged == nullptr) return;
  wp_memcpy_h2d(nullptr, staged, value, bytes);
  if (paused != nullptr) wp_cuda_graph_resume_capture(nullptr, stream, paused);
  launch([=] {
    for (size_t i = 0; i < count; ++i) std::memcpy(output + i * bytes, staged, bytes);
  });
  if (paused == nullptr) wp_free_device(nullptr, staged);
}

/// A later Warp might keep scratch under a tag that the guard has never seen, and not check it.
EXPORT void wp_future_reverse_gpu(int* values, int count) {
  static Cached cached;
  const size_t bytes = static_cast<size_t>(count) * sizeof(int);
  if (cached.bytes < bytes || count == 0) {
    wp_free_device(nullptr, cached.memory);
    cached = {count > 0 ? allocate<char>(bytes, "(native:future)") : nullptr, bytes};
  }
  int* scratch = reinterpret_cast<int*>(cached.memory);
  if (count > 0)
    launch([=] { std::reverse_copy(values, values + count, scratch), std::copy_n(scratch, count, values); });
}

/// Running it twice is wrong, and its name does not say so.
EXPORT void wp_future_count_device(int* calls) {
  launch([=] { ++*calls; });
  wp_free_device(nullptr, allocate<char>(size_t{64} << 20));
}

struct Wide {
  std::array<int64_t, 80> numbers;
};
struct Pair {
  int64_t first;
  int64_t last;
};

/// Its argument is larger than any that Warp has today, and its result takes two registers.
EXPORT Pair wp_future_ends_device(Wide wide) { return {wide.numbers.front(), wide.numbers.back()}; }

/// A native that no audited version has, with arguments and a result in every kind of place.
EXPORT double wp_future_device(double a, int b, int c, int d, int e, int f, int g, int h, int i, int j,
                               float k) {
  char* scratch = allocate<char>(4096);
  launch([=] { *scratch = 0; });
  wp_free_device(nullptr, scratch);
  return a + b + 2 * c + 3 * d + 4 * e + 5 * f + 6 * g + 7 * h + 8 * i + 9 * j + k;
}
