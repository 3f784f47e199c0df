#include "shim/root/dlsym_hook.hpp"

#include <dlfcn.h>
#include <link.h>

#include <exception>

#include "shim/hooks/driver_library.hpp"
#include "shim/hooks/hook_list.hpp"
#include "shim/hooks/unknown_functions.hpp"
#include "shim/warp/attach.hpp"

namespace vramguard {
namespace {

DlsymAnswer forward() { return {nullptr, real_dlsym()}; }

/// Our own lookups may have failed on the way to a good answer.
DlsymAnswer answer(void* result) {
  dlerror();
  return {result, nullptr};
}

/// `RTLD_DEFAULT` also searches the caller's own dependencies, which are not global under `RTLD_LOCAL`.
void* find_near(void* caller, const char* name) {
  Dl_info info{};
  void* library = dladdr(caller, &info) != 0 ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return nullptr;
  void* found = real_dlsym()(library, name);
  dlclose(library);
  return is_our_export(found) ? nullptr : found;
}

const link_map* object_at(const void* address) {
  Dl_info info{};
  void* map = nullptr;
  return dladdr1(address, &info, &map, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(map) : nullptr;
}

bool comes_before_us(const void* caller) {
  const link_map* us = object_at(reinterpret_cast<void*>(&forward));
  const link_map* object = object_at(caller);
  while (object != nullptr && object->l_next != us) object = object->l_next;
  return object != nullptr;
}

/// A feature probe must not find a CUDA that is not there. Looking past the shim fails, and so sets
/// `dlerror`.
DlsymAnswer hide(const char* name) { return {real_dlsym()(RTLD_NEXT, name), nullptr}; }

DlsymAnswer answer_unhooked(void* handle, const char* name, void* caller) {
  void* function = name[0] == 'c' ? unknown_export(name) : nullptr;
  if (function == nullptr) return forward();
  // We cannot resolve RTLD_NEXT for a caller that is loaded after the shim.
  void* found = handle != RTLD_NEXT || comes_before_us(caller) ? real_dlsym()(handle, name) : nullptr;
  if (found == nullptr && handle == RTLD_DEFAULT) found = find_near(caller, name);
  return found == function ? answer(stub_for_unknown(name, function)) : forward();
}

DlsymAnswer answer_hooked(void* handle, const char* name, void* caller) {
  const Dlsym lookup = real_dlsym();
  if (handle == RTLD_NEXT) {
    return comes_before_us(caller) && lookup(RTLD_NEXT, name) == nullptr ? hide(name) : forward();
  }
  void* found = lookup(handle, name);
  if (found == nullptr) return forward();
  if (is_our_export(found)) found = lookup(RTLD_NEXT, name);  // What the program would find without us.
  if (found == nullptr && handle == RTLD_DEFAULT) found = find_near(caller, name);
  return found != nullptr ? answer(hook_for(name, found)) : hide(name);
}

}  // namespace

DlsymAnswer answer_driver_lookup(void* handle, const char* name, void* caller) noexcept {
  if (!is_hooked(name)) return answer_unhooked(handle, name, caller);
  const DlsymAnswer found = answer_hooked(handle, name, caller);
  note_driver_lookup(caller);  // After the lookup, which makes the driver known.
  return found;
}

DlsymAnswer answer_warp_lookup(void* handle, const char* name) noexcept {
  void* found = handle == RTLD_NEXT ? nullptr : real_dlsym()(handle, name);
  try {
    void* wrapper = found != nullptr ? warp::wrapper_for(name, found) : nullptr;
    return wrapper != nullptr ? answer(wrapper) : forward();
  } catch (const std::exception&) {
    return forward();
  }
}

}  // namespace vramguard
