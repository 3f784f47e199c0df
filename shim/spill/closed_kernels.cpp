#include "shim/spill/closed_kernels.hpp"

#include <fnmatch.h>

#include <charconv>

#include "common/format.hpp"
#include "common/text.hpp"
#include "shim/process/thread_state.hpp"
#include "shim/spill/products.hpp"

namespace vramguard::spill {
namespace {

struct Family {
  const char* library;
  const char* name;
};

constexpr auto kClosedFamilies = std::to_array<Family>({
#include "shim/spill/closed_families.def"
});

}  // namespace

// A mangled name is `_Z`, then `N` if it has namespaces, and then each part after its length.
std::string_view family_of(std::string_view kernel) {
  if (!kernel.starts_with("_Z")) return kernel;
  std::string_view rest = kernel.substr(2);
  const bool is_nested = rest.starts_with('N');
  std::string_view family;
  do {
    rest.remove_prefix(std::min(rest.find_first_not_of(family.empty() ? "NL" : "L"), rest.size()));
    size_t length = 0;
    rest.remove_prefix(
        static_cast<size_t>(std::from_chars(rest.begin(), rest.end(), length).ptr - rest.begin()));
    if (length == 0 || length > rest.size()) break;
    family = rest.substr(0, length);
    rest.remove_prefix(length);
  } while (is_nested);
  return family;
}

// The runtime launches a CUkernel in a CUfunction's place, and each has a query of its own.
std::string_view ClosedKernels::name_of(CUfunction function) const {
  const char* name = nullptr;
  if (driver.cuFuncGetName(&name, function) != CUDA_SUCCESS)
    driver.cuKernelGetName(&name, reinterpret_cast<CUkernel>(function));
  return name != nullptr ? name : "";
}

bool ClosedKernels::look_at(CUfunction function) const {
  const Library* shim = &library_of(&kClosedFamilies);
  const std::vector<const Library*> stack = accounts.surroundings.stacks.unwinder.libraries();
  const auto first =
      std::ranges::find_if(stack, [&](const Library* one) { return one != shim && !one->is_cuda_runtime; });
  if (first == stack.end()) return false;
  const Library* launcher = *first;
  const auto above_cublas = std::find_if(
      first, stack.end(), [](const Library* one) { return !one->name.starts_with("libcublas"); });
  if (above_cublas != first && above_cublas != stack.end() && *above_cublas != shim)
    watch_products_of(**above_cublas);

  const std::string_view whole_name = name_of(function);
  const std::string name(family_of(whole_name));
  // Such an iterator points just past its buffer.
  const bool is_listed = !contains(whole_name, "reverse_iterator") &&
                         std::ranges::any_of(kClosedFamilies, [&](const Family& family) {
                           return fnmatch(family.library, launcher->name.c_str(), 0) == 0 &&
                                  fnmatch(family.name, name.c_str(), 0) == 0;
                         });
  config.log.info(formatted("spill takes the kernel {} of {} for {}", name, launcher->name,
                            is_listed ? "closed" : "open"));
  return is_listed;
}

bool ClosedKernels::is_closed(CUfunction function) {
  if (function == nullptr || this_thread.native != nullptr) return false;
  if (running_product() != nullptr) return true;
  std::unique_lock lock(mutex_);
  if (const auto known = known_.find(function); known != known_.end()) return known->second;
  lock.unlock();
  const bool is_listed = look_at(function);
  lock.lock();
  return known_[function] = is_listed;
}

void ClosedKernels::forget() {
  const std::scoped_lock lock(mutex_);
  known_.clear();
}

}  // namespace vramguard::spill
