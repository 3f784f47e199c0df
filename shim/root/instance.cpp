// The composition root: the process's one instance of the shim's parts. Lower folders declare these
// functions.
#include "common/process_local.hpp"
#include "shim/core/core.hpp"
#include "shim/hooks/driver_library.hpp"
#include "shim/hooks/unknown_functions.hpp"
#include "shim/root/exit_handlers.hpp"
#include "shim/root/pytorch_watch.hpp"

namespace vramguard {
namespace {

struct ProcessCore : Core {
  ProcessCore() : ProcessCore(*known_driver_library()) {}
  explicit ProcessCore(const DriverLibrary& library)
      : Core(library.driver, vramguard::config(),
             {library.stacks, library.nvml, library.is_simulated, install_exit_handler,
              install_crash_handlers, is_known_function, watch_pytorch, is_watched_pytorch}) {
    __atomic_store_n(&spill_watches_lookups, spill != nullptr, __ATOMIC_RELAXED);
  }
};
constinit ProcessLocal<ProcessCore> instance;

}  // namespace

Core& core() { return *instance; }
Core* core_if_made() { return instance.peek(); }
bool is_driver_known() { return known_driver_library() != nullptr; }

}  // namespace vramguard
