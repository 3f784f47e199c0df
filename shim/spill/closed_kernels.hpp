#pragma once

#include <mutex>
#include <unordered_map>

#include "shim/accounts/services.hpp"

namespace vramguard::spill {

/// A kernel's name as the driver has it, without its namespaces and its template's arguments.
std::string_view family_of(std::string_view kernel);

/// Tells closed kernels, which touch only the buffers that their arguments point into, from open ones. A
/// kernel that is not known to be closed is open. It remembers each. Safe from any thread.
class ClosedKernels : private Services {
 public:
  explicit ClosedKernels(const Services& services) : Services(services) {}

  /// For a kernel that the calling thread is launching.
  bool is_closed(CUfunction function);

  /// As the driver has it. Empty if that does not say.
  std::string_view name_of(CUfunction function) const;

  /// Before any code is unloaded: a later function may get the same handle.
  void forget();

 private:
  bool look_at(CUfunction function) const;

  std::mutex mutex_;
  std::unordered_map<CUfunction, bool> known_;
};

}  // namespace vramguard::spill
