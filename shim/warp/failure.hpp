// The calling thread's latest failed call into Warp, kept until its next call of a native.
#pragma once

#include <cstdint>
#include <string>

namespace vramguard::warp {

/// Why a call into Warp failed, as Python or a C caller is told.
struct Failure {
  enum class Cause : uint8_t { memory, bad_argument, half_built_object };

  Cause cause = Cause::memory;
  std::string native;
  std::string message;
  uint64_t needed_bytes = 0;
  uint64_t free_bytes = 0;
  int device = 0;
  bool may_retry = false;  ///< If other libraries' caches can be emptied, the call can be made again at once.
};

const Failure* last_failure() noexcept;
void set_failure(Failure failure);
void clear_failure() noexcept;

/// Set when the `errcheck` that ctypes is about to call has work to do: a failure to raise, or a new mark to
/// watch.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool failure_awaits_python = false;

}  // namespace vramguard::warp
