#include "shim/warp/warp_library.hpp"

#include <dlfcn.h>

#include <mutex>

#include "common/format.hpp"
#include "common/process_local.hpp"
#include "common/real_dlsym.hpp"
#include "common/text.hpp"
#include "shim/core/core.hpp"
#include "shim/warp/audit.hpp"
#include "shim/warp/roles.hpp"

namespace vramguard::warp {
namespace {

constexpr const char* kSizeScan = "wp_array_scan_int_device_temp_storage_size";
constexpr const char* kSum = "wp_array_sum_float_device";

/// Warp has one switch for printing errors. The first thread to absorb turns it off, and the last restores
/// it.
struct Silence {
  std::mutex mutex;
  int threads = 0;
  int printed = 0;
};
constinit ProcessLocal<Silence> silence;

}  // namespace

WarpLibrary::WarpLibrary(void* handle, const Library& library) : handle(handle), library(library) {
  const auto bind = [&]<class Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(symbol(name));
    return function != nullptr;
  };
  const char* (*version_of)() = nullptr;
  int (*cuda_is_enabled)() = nullptr;
  bind(check_context_, "wp_cuda_context_check");
  bind(prints_errors_, "wp_is_error_output_enabled");
  bind(print_errors_, "wp_set_error_output_enabled");
  bind(free_device, "wp_free_device");
  bind(cub.size_scan, kSizeScan);
  bind(cub.sum, kSum);
  bind(stream_of, "wp_cuda_context_get_stream");

  has_cuda_ = free_device != nullptr && bind(cuda_is_enabled, "wp_is_cuda_enabled") && cuda_is_enabled() != 0;
  if (has_cuda_ && bind(version_of, "wp_version")) version = version_of();
  is_audited = has_cuda_ && warp::is_audited(version) && config().settings.warp_table == WarpTable::on;
}

void* WarpLibrary::symbol(const char* name) const {
  void* found = real_dlsym()(handle, name);
  dlerror();
  return library.contains(found) ? found : nullptr;
}

void WarpLibrary::stop_relying_on(std::string_view function, std::string_view why) {
  const char* and_spill = config().settings.spill ? ", and what graphs allocate may not spill" : "";
  std::string loss;
  if (function == kSizeScan || function == kSum) {
    if (function == kSizeScan) cub.size_scan = nullptr;
    if (function == kSum) cub.sum = nullptr;
    if (cub.size_scan != nullptr || cub.sum != nullptr) return;
    loss = "if the first sort or scan finds no room for its code, all later natives raise";
  } else if (role_of(function) == Role::native) {
    return config().log.info(formatted("{} {}, so it is not reserved for", function, why));
  } else if (role_of(function) == Role::none) {
    stream_of = nullptr;
    if (!config().settings.spill) return;  // The later layers give the same outcome.
    loss = formatted("no call is refused before entry{}", and_spill);
  } else {
    is_audited = shows_its_allocations = false;
    loss =
        formatted("a native that can neither allocate nor borrow may leak, and a cuBQL build may then hang{}",
                  and_spill);
  }
  if (!has_warned_.exchange(true))
    config().log.warn(formatted("in Warp {}, {} {}. So {}.", printable(version), function, why, loss));
}

[[gnu::hot]] bool WarpLibrary::absorb_stale_error() const {
  if (this_thread.told_out_of_memory.front() == nullptr || !this_thread.forget_out_of_memory(library) ||
      !clear_last_error())
    return false;
  core().stats.count(Stat::absorbed);
  return true;
}

bool WarpLibrary::clear_last_error() const {
  if (check_context_ == nullptr || prints_errors_ == nullptr || print_errors_ == nullptr) return false;
  {
    const std::scoped_lock lock(silence->mutex);
    if (silence->threads++ == 0) silence->printed = prints_errors_();
    print_errors_(0);
  }
  {
    // This is Warp's one export that reads the error. It also synchronises the device, which would break
    // another library's capture and swallow real errors, so the hook skips that.
    const Override absorbing(this_thread.absorbing, true);
    check_context_(nullptr);
  }
  const std::scoped_lock lock(silence->mutex);
  if (--silence->threads == 0) print_errors_(silence->printed);
  return true;
}

}  // namespace vramguard::warp
