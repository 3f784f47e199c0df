// The first look at every dlsym in the process. Sanitizer runtimes get here before they are ready, so this
// file is never instrumented, and calls nothing that they intercept.
#include "common/real_dlsym.hpp"
#include "shim/hooks/unknown_functions.hpp"
#include "shim/root/dlsym_hook.hpp"
#include "shim/warp/attach.hpp"

extern "C" vramguard::DlsymAnswer vramguard_answer_dlsym(void* handle, const char* name,
                                                         void* caller) noexcept {
  const bool driver_like =
      name != nullptr && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
  const bool warp_like = name != nullptr && name[0] == 'w' && name[1] == 'p' && name[2] == '_';
  const bool nvml_like =
      name != nullptr && name[0] == 'n' && name[1] == 'v' && name[2] == 'm' && name[3] == 'l';
  if (driver_like && name[2] == 'G') vramguard::warp::attach_if_warp_starts(name, caller);
  if (__atomic_load_n(&vramguard::warp::is_attached, __ATOMIC_RELAXED))
    vramguard::warp::guard_new_libraries();
  const bool entry_like = name != nullptr && ((name[0] == 'c' && name[1] == 'u' && name[2] == 'v') ||
                                              (name[0] == 'o' && name[1] == 'p' && name[2] == 't') ||
                                              (name[0] == 'N' && name[1] == 'v'));
  if (entry_like || (name != nullptr && !driver_like &&
                     __atomic_load_n(&vramguard::spill_watches_lookups, __ATOMIC_RELAXED)))
    vramguard::note_other_lookup(name, caller);
  if (driver_like || nvml_like) return vramguard::answer_driver_lookup(handle, name, caller);
  if (warp_like) return vramguard::answer_warp_lookup(handle, name);
  return {nullptr, vramguard::real_dlsym()};
}
