#pragma once

#include <cuda.h>

#include <atomic>
#include <string>

#include "record/libraries.hpp"
#include "shim/warp/cub_start.hpp"

namespace vramguard::warp {

/// One loaded copy of warp.so. It is never unloaded or freed.
struct WarpLibrary {
  /// Takes over a `dlopen` handle.
  WarpLibrary(void* handle, const Library& library);

  /// Other projects export `wp_` names too, and a build of Warp without CUDA needs no guard.
  bool needs_guard() const { return has_cuda_; }

  /// Null unless this very library defines it.
  void* symbol(const char* name) const;

  /// Clears the error that a failed allocation left in this Warp's CUDA runtime on this thread, and that
  /// would break its next CUB call. Unless this Warp was refused memory, it does nothing and returns false.
  bool absorb_stale_error() const;

  /// The same for an error of any origin. Returns false if this Warp has no way to.
  bool clear_last_error() const;

  /// For a function that the guard relies on, but cannot see or no longer understands. Stops using it, and
  /// warns once of what is lost. `why` goes after the function's name.
  void do_without(std::string_view function, std::string_view why);

  void* handle;
  const Library& library;
  std::string version = "of unknown version";

  /// The sizes in the table are known to be right for it, and each of its natives has been failed on a GPU.
  bool is_audited = false;

  /// The guard sees what Warp's natives ask of its allocator, and so may free what a failed one leaves
  /// behind.
  bool shows_its_allocations = true;

  void (*free_device)(void* context, void* address);
  CUstream (*stream_of)(CUcontext context);  ///< Null if it is not known how to ask.
  CubStart cub;

 private:
  bool has_cuda_ = false;
  std::atomic<bool> has_warned_{false};
  uint64_t (*check_context_)(void* context);
  int (*prints_errors_)();
  void (*print_errors_)(int enable);
};

}  // namespace vramguard::warp
