#include "shim/hooks/driver_library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <exception>

#include "common/process_local.hpp"
#include "common/real_dlsym.hpp"
#include "shim/process/config.hpp"

namespace vramguard {
namespace {

constinit Once<DriverLibrary> loaded_driver;
constinit Once<HookedFunctions> nvml_functions;

HookedFunctions hooked_in(void* handle) {
  HookedFunctions hooked{};
  for (size_t hook = 0; hook < kHookCount; ++hook)
    hooked.at(hook) = real_dlsym()(handle, kHookNames.at(hook));
  return hooked;
}

Nvml open_nvml() {
  void* handle = dlopen(kNvmlLibrary, RTLD_LAZY | RTLD_LOCAL);
  return Nvml([&](const char* name) { return handle != nullptr ? real_dlsym()(handle, name) : nullptr; });
}

// The handles are never closed, so the addresses in the tables stay good if the program closes its own.
[[gnu::noinline]] void look_for_driver() {
  void* handle = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr && loaded_driver.offer(std::make_unique<DriverLibrary>(handle))) {
    if (!config().settings.sim.empty() && !loaded_driver.peek()->is_simulated) {
      config().log.warn(
          "VRAMGUARD_SIM is set, but this process uses the real driver; start it with vramguard run");
    }
  }
  dlerror();  // Any failure above is ours, and the program must not find it.
}

void look_for_nvml() {
  void* handle = dlopen(kNvmlLibrary, RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) nvml_functions.offer(std::make_unique<HookedFunctions>(hooked_in(handle)));
  dlerror();
}

// A fork during another thread's `dlopen` leaves the child a loader that aborts at the next one. Such a child
// finds no driver, which is also what the real one tells the child of a process that has started it.
template <class T>
const T* find(const Once<T>& known, void (*look)()) noexcept {
  static constinit std::atomic<int> threads_looking{0};
  static constinit std::atomic<pid_t> looking_in{0};
  if (const T* found = known.peek()) return found;
  if (threads_looking.load() > 0 && looking_in.load() != getpid()) return nullptr;
  looking_in.store(getpid());
  ++threads_looking;
  try {
    look();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call tries again
  }
  --threads_looking;
  return known.peek();
}

}  // namespace

DriverLibrary::DriverLibrary(void* handle)
    : driver([&](const char* name) { return real_dlsym()(handle, name); }),
      hooked(hooked_in(handle)),
      is_simulated(real_dlsym()(handle, "vramguard_simulated_driver") != nullptr),
      nvml(open_nvml()),
      stacks{Unwinder(), PythonStack(), &library_of(&loaded_driver)} {}

const DriverLibrary* known_driver_library() noexcept { return loaded_driver.peek(); }

const DriverLibrary* find_driver_library() noexcept { return find(loaded_driver, look_for_driver); }
const HookedFunctions* find_nvml_functions() noexcept { return find(nvml_functions, look_for_nvml); }

}  // namespace vramguard
