#include "shim/spill/products.hpp"

#include <dlfcn.h>

#include <atomic>
#include <utility>

#include "common/real_dlsym.hpp"
#include "shim/loader/import_slots.hpp"
#include "shim/process/thread_state.hpp"

namespace vramguard::spill {
namespace {

/// A function, and where its matrices are among its arguments.
struct ProductFunction {
  std::string_view name;
  std::array<size_t, 2> factors;
  size_t result;
  bool has_layouts = false;  // Each matrix is followed by its description.
};

constexpr auto kProductFunctions = std::to_array<ProductFunction>({
    {"cublasLtMatmul", {3, 5}, 10, true},
    {"cublasGemmEx", {7, 10}, 14},
    {"cublasSgemmEx", {7, 10}, 14},
    {"cublasGemmStridedBatchedEx", {7, 11}, 16},
    {"cublasSgemm_v2", {7, 9}, 12},
    {"cublasDgemm_v2", {7, 9}, 12},
    {"cublasSgemmStridedBatched", {7, 10}, 14},
    {"cublasDgemmStridedBatched", {7, 10}, 14},
    {"cublasSgemv_v2", {5, 7}, 10},
    {"cublasDgemv_v2", {5, 7}, 10},
    {"cublasSdot_v2", {2, 4}, 6},
    {"cublasDdot_v2", {2, 4}, 6},
    {"cublasDotEx", {2, 5}, 8},
});

/// Every argument of those is one word. A function with fewer is passed words that it does not read.
constexpr size_t kMostArguments = 23;

using ReadLayout = int (*)(uint64_t layout, int attribute, void* value, size_t bytes, size_t* written);

constinit std::array<std::atomic<void*>, kProductFunctions.size()> real_products{};
constinit std::atomic<ReadLayout> read_layout{nullptr};
[[gnu::tls_model("initial-exec")]] constinit thread_local const Product* product_of_thread = nullptr;

bool is_plain_matrix(uint64_t layout) {
  constexpr int kBatchMode = 8;
  constexpr int kInvalidValue = 7;  // From a cuBLAS so old that all its batches are strided.
  const ReadLayout read = read_layout.load();
  uint32_t mode = 0;
  const int status = read != nullptr ? read(layout, kBatchMode, &mode, sizeof mode, nullptr) : -1;
  return (status == 0 && mode == 0) || status == kInvalidValue;
}

template <size_t /*Unused*/>
using Word = uint64_t;

template <size_t Index, class Places = std::make_index_sequence<kMostArguments>>
struct ProductWrapper;

template <size_t Index, size_t... Places>
struct ProductWrapper<Index, std::index_sequence<Places...>> {
  static int call(Word<Places>... given) {
    constexpr ProductFunction kFunction = kProductFunctions[Index];
    const std::array words{given...};
    const Product product{{words[kFunction.factors[0]], words[kFunction.factors[1]]},
                          words[kFunction.result]};
    const bool is_by_address = !kFunction.has_layouts || (is_plain_matrix(words[kFunction.factors[0] + 1]) &&
                                                          is_plain_matrix(words[kFunction.factors[1] + 1]) &&
                                                          is_plain_matrix(words[kFunction.result + 1]));
    const Override running(product_of_thread, is_by_address ? &product : nullptr);
    return reinterpret_cast<decltype(&call)>(real_products[Index].load())(given...);
  }
};

template <size_t... Indices>
auto product_wrappers(std::index_sequence<Indices...> /*indices*/) {
  return std::array{reinterpret_cast<void*>(&ProductWrapper<Indices>::call)...};
}

}  // namespace

const Product* running_product() { return product_of_thread; }

void watch_products_of(const Library& caller) {
  // The handle is kept, so that the functions that it leads to stay loaded.
  void* handle = caller.path.empty() ? nullptr : dlopen(caller.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const auto wrappers = product_wrappers(std::make_index_sequence<kProductFunctions.size()>());
  for (const ImportSlot& slot : handle != nullptr ? import_slots(handle) : std::vector<ImportSlot>()) {
    const auto* function = std::ranges::find(kProductFunctions, slot.name, &ProductFunction::name);
    if (function == kProductFunctions.end()) continue;
    void* target = __atomic_load_n(slot.address, __ATOMIC_ACQUIRE);
    if (caller.contains(target))
      target = real_dlsym()(handle, std::string(slot.name).c_str());  // Not bound yet.
    // A second copy of cuBLAS goes unseen, and so its kernels are open.
    const auto index = static_cast<size_t>(function - kProductFunctions.begin());
    void* known = nullptr;
    if (target == nullptr ||
        (!real_products.at(index).compare_exchange_strong(known, target) && known != target))
      continue;
    if (function->has_layouts)
      read_layout = reinterpret_cast<ReadLayout>(real_dlsym()(handle, "cublasLtMatrixLayoutGetAttribute"));
    slot.redirect(wrappers.at(index));
  }
  dlerror();
}

}  // namespace vramguard::spill
