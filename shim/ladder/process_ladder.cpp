#include "common/process_local.hpp"
#include "shim/ending.hpp"
#include "shim/hooks/unknown_functions.hpp"
#include "shim/ladder/ladder.hpp"
#include "shim/loader/driver_library.hpp"
#include "shim/pytorch_watch.hpp"

namespace vramguard {
namespace {

struct ProcessLadder : Ladder {
  ProcessLadder() : ProcessLadder(*known_driver_library()) {}
  explicit ProcessLadder(const DriverLibrary& library)
      : Ladder(library.driver, config(),
               {library.stacks, library.nvml, library.is_simulated, watch_exit, watch_exit_and_crashes,
                is_known_function, watch_pytorch}) {}
};
constinit ProcessLocal<ProcessLadder> instance;

}  // namespace

Ladder& ladder() { return *instance; }
Ladder* ladder_if_made() { return instance.peek(); }

}  // namespace vramguard
