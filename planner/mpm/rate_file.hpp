// The file that keeps measured rates. It is text:
//
//   vramguard rates 1
//   MODE PARTICLES BYTES SCENE      one line for each sample, oldest first; SCENE runs to the line's end
//   end HASH                        the hash of all that comes before
//
// It is replaced whole, so readers need no lock. Writers take turns on `rates.lock`.
#pragma once

#include <vector>

#include "common/function_ref.hpp"
#include "common/log.hpp"
#include "common/result.hpp"
#include "planner/mpm/sample.hpp"

namespace vramguard::mpm {

/// Fails, with the rules, if `name` cannot be stored as a scene's name.
Result<void> check_scene_name(std::string_view name);

/// Reads and updates the file, and keeps nothing open in between. A damaged file is set aside with a warning.
/// One of a newer format is neither used nor changed.
class RateFile {
 public:
  /// An empty `folder` keeps nothing.
  RateFile(std::string folder, Log log) : folder_(std::move(folder)), log_(std::move(log)) {}

  std::string path() const { return folder_ + "/rates"; }

  std::vector<Sample> read() const;
  std::vector<Sample> read(std::string_view scene) const;

  /// Adds a sample. Of two samples of one scene, mode and size, the larger stays.
  Result<void> keep(const Sample& sample) const;

  /// Removes a scene's samples, or all if `scene` is empty. Returns how many were removed.
  Result<size_t> forget(std::string_view scene) const;

 private:
  /// `change` returns whether it has changed anything.
  Result<void> update(FunctionRef<bool(std::vector<Sample>&)> change) const;

  std::string folder_;
  Log log_;
};

}  // namespace vramguard::mpm
