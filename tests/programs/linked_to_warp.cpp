// Calls a native by name, as a program or an extension that is linked against Warp does, with its first
// allocation failed. Prints what came of it. It runs on the stand-in and on real Warp.
#include <array>

#include "tests/programs/loader/check.hpp"

extern "C" {
const char* wp_version();
int wp_init(const char* version);
void* wp_alloc_device(void* context, size_t bytes, const char* tag);
bool wp_memcpy_h2d(void* context, void* to, const void* from, size_t bytes, void* stream);
bool wp_memcpy_d2h(void* context, void* to, const void* from, size_t bytes, void* stream);
uint64_t wp_cuda_context_check(void* context);
void wp_bsr_matrix_from_triplets_device(int block, int scalar, int rows, int columns, int count,
                                        const int* device_count, const void* row_of, const void* column_of,
                                        const void* values, uint64_t mask, bool is_masked, int* block_offsets,
                                        int* block_indices, void* offsets, const int* row_counts,
                                        void* sorted_columns);
}

namespace {

using Numbers = std::array<int, 4>;

void* on_device(const Numbers& numbers) {
  void* memory = wp_alloc_device(nullptr, sizeof numbers, nullptr);
  CHECK(wp_memcpy_h2d(nullptr, memory, numbers.data(), sizeof numbers, nullptr));
  return memory;
}

}  // namespace

EXPORT int build_on_a_full_device() {
  void* row_of = on_device({2, 0, 1, 0});
  void* column_of = on_device({0, 2, 1, 1});
  void* offsets = on_device({});
  void* sorted_columns = on_device({});
  CHECK(wp_cuda_context_check(nullptr) == 0);
  const auto build = [&] {
    wp_bsr_matrix_from_triplets_device(1, 4, 3, 3, 4, nullptr, row_of, column_of, nullptr, 0, false, nullptr,
                                       nullptr, offsets, nullptr, sorted_columns);
  };
  find<decltype(vramguard_fail_at)>(RTLD_DEFAULT, "vramguard_fail_at")("1");
  build();
  if (find<decltype(vramguard_last_error)>(RTLD_DEFAULT, "vramguard_last_error")() != nullptr) {
    std::printf("reported, and then ");
    build();
  }
  Numbers found{};
  const bool is_alive = wp_cuda_context_check(nullptr) == 0 &&
                        wp_memcpy_d2h(nullptr, found.data(), sorted_columns, sizeof found, nullptr) &&
                        wp_cuda_context_check(nullptr) == 0;
  std::puts(!is_alive ? "lost" : found == Numbers{1, 2, 1, 0} ? "right" : "wrong");
  return std::fflush(stdout);
}

int main() {
  CHECK(wp_init(wp_version()) == 0);
  start_driver();
  return build_on_a_full_device();
}
