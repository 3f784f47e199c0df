#pragma once

#include <array>

#include "cuda/nvml.hpp"
#include "record/sites.hpp"
#include "shim/hooks/hook_list.hpp"

namespace vramguard {

/// A library's own function behind each hook, or null.
using HookedFunctions = std::array<void*, kHookCount>;

/// The driver that the program loaded, and everything else that needs the dynamic loader. It is all looked up
/// at once and never changes, so that an allocation never waits for the loader.
struct DriverLibrary {
  explicit DriverLibrary(void* handle);

  Driver driver;
  HookedFunctions hooked;
  bool is_simulated;
  Nvml nvml;  ///< Opened privately, and started only for a report.
  StackReaders stacks;
};

/// Null until the program has loaded a driver; the shim never loads one. This asks the loader when it has to.
const DriverLibrary* find_driver_library() noexcept;

/// The driver, if a hook or a lookup has already found it.
const DriverLibrary* known_driver_library() noexcept;

/// NVML's hooked functions, or null while it is not loaded. A program may load NVML without the driver.
const HookedFunctions* find_nvml_functions() noexcept;

}  // namespace vramguard
