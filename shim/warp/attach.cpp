#include "shim/warp/attach.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>

#include "common/loaded_objects.hpp"
#include "common/process_local.hpp"
#include "common/real_dlsym.hpp"
#include "shim/loader/import_slots.hpp"
#include "shim/process/config.hpp"
#include "shim/warp/staging.hpp"
#include "shim/warp/wrapper.hpp"

namespace vramguard::warp {
namespace {

// Both lists only grow, so readers need no lock. The loader is never called under the writers' lock.
constinit std::array<std::atomic<Wrapper*>, TRAMPOLINE_COUNT> wrappers{};
constinit std::array<std::atomic<WarpLibrary*>, 32> warps{};
constinit ProcessLocal<std::mutex> writers;
constinit std::atomic<uint64_t> loads_seen{0};

/// The trampoline that leads to a wrapper of that function. Null when all are taken.
void* trampoline_for(WarpLibrary& warp, std::string_view name, void* target) {
  std::unique_ptr<Wrapper> fresh;
  for (size_t index = 0; index < wrappers.size(); ++index) {
    Wrapper* other = wrappers.at(index).load();
    if (other == nullptr) {
      if (fresh == nullptr) fresh = std::make_unique<Wrapper>(warp, name, target);
      if (wrappers.at(index).compare_exchange_strong(other, fresh.get())) other = fresh.release();
    }
    if (&other->warp == &warp && other->name == name) return trampoline(index);
  }
  return nullptr;
}

bool is_wrapped_for_warp_itself(Role role) {
  return role == Role::native || role == Role::allocator || role == Role::deallocator || role == Role::read ||
         role == Role::destructor;
}

/// Spill serves captured allocations, and so must see their frees.
bool is_wrapped_for_others(Role role) {
  return role == Role::deallocator ? config().settings.spill.has_value()
                                   : role != Role::none && role != Role::read;
}

void redirect(WarpLibrary& warp, const ImportSlot& slot) {
  void* target = warp.symbol(std::string(slot.name).c_str());
  if (target == nullptr) return;
  void* wrapper = trampoline_for(warp, slot.name, target);
  if (wrapper == nullptr || !slot.redirect(wrapper))
    config().log.warn("cannot guard the calls to " + std::string(slot.name));
}

void redirect_own_calls(WarpLibrary& warp) {
  const std::vector<ImportSlot> slots = import_slots(warp.handle);
  for (const ImportSlot& slot : slots) {
    if (is_wrapped_for_warp_itself(role_of(slot.name))) redirect(warp, slot);
  }
  watch_staging_buffers(slots);
  for (const std::string_view needed : {"wp_alloc_device", "wp_free_device", "wp_memcpy_d2h"}) {
    if (std::ranges::none_of(slots, [&](const ImportSlot& slot) { return slot.name.starts_with(needed); }))
      warp.stop_relying_on(needed, "is called directly, where the guard cannot see it");
  }
  if (warp.cub.size_scan == nullptr && warp.cub.sum == nullptr)
    warp.stop_relying_on("wp_array_sum_float_device", "is gone");
}

void redirect_linked_callers(WarpLibrary& warp) {
  for (const std::string& path : objects_linked_against(warp.library.name)) {
    // This also waits for another thread that is still loading it.
    void* handle = dlopen(path.empty() ? nullptr : path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    if (warp.library.contains(real_dlsym()(handle, "wp_init"))) {
      for (const ImportSlot& slot : import_slots(handle)) {
        if (is_wrapped_for_others(role_of(slot.name))) redirect(warp, slot);
      }
    }
    dlclose(handle);
  }
}

WarpLibrary* known_warp(const Library& library) {
  for (const auto& slot : warps) {
    WarpLibrary* warp = slot.load();
    if (warp == nullptr || &warp->library == &library) return warp;
  }
  return nullptr;
}

/// The Warp that holds this code, or null if it is none that needs a guard.
WarpLibrary* attach(void* code) {
  const Library& library = library_of(code);
  if (WarpLibrary* warp = known_warp(library)) return warp;

  Dl_info info{};
  void* handle = dladdr(code, &info) != 0 ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (handle == nullptr) return nullptr;
  auto fresh = std::make_unique<WarpLibrary>(handle, library);
  if (!fresh->needs_guard() || !config().settings.guard) {
    dlclose(handle);
    return nullptr;
  }
  WarpLibrary* warp = fresh.get();
  {
    const std::scoped_lock lock(*writers);
    if (WarpLibrary* first = known_warp(library)) return first;
    auto* const free_slot =
        std::ranges::find_if(warps, [](const auto& slot) { return slot.load() == nullptr; });
    if (free_slot == warps.end()) return nullptr;
    free_slot->store(fresh.release());
  }
  redirect_own_calls(*warp);
  redirect_linked_callers(*warp);
  __atomic_store_n(&is_attached, true, __ATOMIC_RELAXED);
  return warp;
}

}  // namespace

constinit bool is_attached = false;

Wrapper* wrapper_at(size_t trampoline) {
  return trampoline < wrappers.size() ? wrappers[trampoline].load(std::memory_order_acquire) : nullptr;
}

void for_each_warp(FunctionRef<void(const WarpLibrary&)> visit) {
  for (const auto& slot : warps) {
    if (const WarpLibrary* warp = slot.load()) visit(*warp);
  }
}

void* wrapper_for(const char* name, void* function) {
  WarpLibrary* warp = role_of(name) != Role::none ? attach(function) : nullptr;
  return warp != nullptr && is_wrapped_for_others(role_of(name)) ? trampoline_for(*warp, name, function)
                                                                 : nullptr;
}

void attach_if_warp_starts(const char* name, void* caller) noexcept {
  // If this throws, the lookup goes on without the guard.
  ignore_exceptions([&] {
    if (std::string_view(name).starts_with("cuGetProcAddress")) attach(caller);
  });
}

void guard_new_libraries() noexcept {
  const uint64_t loads = count_of_loads();
  if (loads_seen.exchange(loads) == loads) return;
  try {
    for (const auto& slot : warps) {
      if (WarpLibrary* warp = slot.load()) redirect_linked_callers(*warp);
    }
  } catch (const std::exception&) {
    loads_seen.store(0);
  }
}

}  // namespace vramguard::warp
