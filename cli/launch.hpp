// Starting a program under the shim: the flags, and the environment that they make.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/flags.hpp"
#include "common/function_ref.hpp"

namespace vramguard::cli {

/// Fails if `path` could not be written, so that the user learns it before a long run. It changes nothing.
Result<void> check_writable(const std::string& flag, const std::string& path);

/// Whether two outputs would land in one file, which need not exist yet. A device, such as /dev/null, takes
/// both.
bool is_same_path(const std::string& one, const std::string& other);

/// Adds one of our libraries to `LD_PRELOAD`. The paths are those that `locate` takes.
Result<void> preload_library(const std::string& built, const std::string& installed);

/// Finds the simulated driver, and tells the user that it is in use.
Result<std::string> simulated_driver(const std::string& devices);

/// Owns the values of the flags that stand for settings, and turns them into the environment of the program.
class Launch {
 public:
  /// Adds a flag for each setting, or for `only` these. They write into this object.
  explicit Launch(Flags flags, const Words& only = {});

  /// Checks the flags and the variables that they do not override, and puts the flags in the environment.
  Result<void> apply_settings() const;

  /// Applies the settings, and then returns the exit status of `action`. A bad setting is a usage error.
  int with_settings(FunctionRef<int()> action) const;

  /// Adds the shim, and the simulated driver if it was asked for, to the environment.
  static Result<void> preload();

  /// Replaces this process by the command. If that fails, prints why and returns the status that a shell
  /// would give.
  static int exec(std::vector<std::string> words);

  /// The `vramguard run` that has this process's settings, and `flags` besides.
  static std::vector<std::string> run_command(const Words& flags, const std::vector<std::string>& program);

 private:
  std::map<std::string, std::optional<std::string>> values_;  // By variable.
};

}  // namespace vramguard::cli
