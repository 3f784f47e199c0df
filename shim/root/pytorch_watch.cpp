#include "shim/root/pytorch_watch.hpp"

#include "common/loaded_objects.hpp"
#include "record/naming.hpp"
#include "shim/accounts/caches.hpp"
#include "shim/core/core.hpp"
#include "shim/loader/import_slots.hpp"

namespace vramguard {
namespace {

/// `c10::Device`.
struct TorchDevice {
  int8_t type;
  int8_t index;
};
constexpr int8_t kTorchCuda = 1;

/// `c10::reportMemoryUsageToProfiler`. Its name spells its parameters, so one with others is left alone.
constexpr std::string_view kReportUsage = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
using ReportUsage = void (*)(void* block, int64_t change, size_t in_use, size_t reserved, TorchDevice device);

constinit std::atomic<ReportUsage> report_usage{nullptr};
constinit std::atomic<const Library*> watched{nullptr};

[[gnu::hot]] void note_usage(void* block, int64_t change, size_t in_use, size_t reserved,
                             TorchDevice device) {
  if (device.type == kTorchCuda) note_pytorch_in_use(static_cast<uint8_t>(device.index), in_use, block);
  if (const Core* own = core_if_made(); device.type == kTorchCuda && own != nullptr && own->spill != nullptr)
    own->spill->note_tensor(reinterpret_cast<CUdeviceptr>(block), change);
  report_usage.load(std::memory_order_acquire)(block, change, in_use, reserved, device);
}

/// What `dlopen` would return. That waits for any `dlopen` under way, which an allocation must not.
void* handle_of(const Library& library) {
  link_map* found = nullptr;
  // The loader's list cannot change during this call.
  find_loaded_object([&](const dl_phdr_info& /*object*/) {
    found = _r_debug.r_map;
    while (found != nullptr && found->l_addr != library.load_address) found = found->l_next;
    return true;
  });
  return found;
}

}  // namespace

void watch_pytorch(const Library& library) {
  if (library.name != kPyTorchAllocator || report_usage.load() != nullptr) return;
  void* handle = handle_of(library);
  if (handle == nullptr) return;
  for (const ImportSlot& slot : import_slots(handle)) {
    if (slot.name != kReportUsage) continue;
    // A slot that is bound lazily points into its own library until the first call. The next site finds it
    // bound.
    void* target = __atomic_load_n(slot.address, __ATOMIC_ACQUIRE);
    ReportUsage none = nullptr;
    if (!library.contains(target) &&
        report_usage.compare_exchange_strong(none, reinterpret_cast<ReportUsage>(target)) &&
        slot.redirect(reinterpret_cast<void*>(note_usage)))
      watched = &library;
  }
}

bool is_watched_pytorch(const Library& library) {
  watch_pytorch(library);
  return watched.load() == &library;
}

}  // namespace vramguard
