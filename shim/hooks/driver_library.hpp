#pragma once

#include <array>

#include "cuda/nvml.hpp"
#include "record/sites.hpp"
#include "shim/hooks/hook_list.hpp"

namespace vramguard {

/// A library's own function behind each hook, or null.
using HookedFunctions = std::array<void*, kHookCount>;

/// The driver that the program loaded, and all else that needs the loader. An allocation must not wait for
/// that.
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

/// Null while NVML is not loaded. It may be, without the driver.
const HookedFunctions* find_nvml_functions() noexcept;

}  // namespace vramguard
