// The composition root: the process's one instance of the shim's parts. Lower folders declare these
// functions.
#include "common/process_local.hpp"
#include "shim/hooks/driver_library.hpp"
#include "shim/hooks/unknown_functions.hpp"
#include "shim/ladder/ladder.hpp"
#include "shim/root/ending.hpp"
#include "shim/root/pytorch_watch.hpp"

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
bool is_driver_known() { return known_driver_library() != nullptr; }

}  // namespace vramguard
