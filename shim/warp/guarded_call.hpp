#pragma once

#include <csetjmp>

#include "shim/process/thread_state.hpp"
#include "shim/warp/failure.hpp"
#include "shim/warp/reserve_first.hpp"
#include "shim/warp/staging.hpp"

namespace vramguard::warp {

/// One call of a native: reserve, enter, and if it has to run dry, undo what it leaves behind.
///
/// A native that runs dry must not act on data that it never read, so it is left at its first read. That is a
/// `longjmp`, since an exception aborts in Warp's private unwinder. It is made above the CUDA runtime, and
/// every function of ours that leads to it must hold nothing that needs a destructor.
class GuardedCall : public NativeScope {
 public:
  GuardedCall(Core& core, Wrapper& wrapper, CallFrame& frame);

  /// The guarded call that is running on this thread, or null.
  static GuardedCall* running() {
    NativeScope* native = this_thread.native;
    return native != nullptr && native->can_run_dry ? static_cast<GuardedCall*>(native) : nullptr;
  }

  /// Leaves the result in the frame, and any failure in the thread's record.
  void run();

  /// Makes the native run dry for a reason other than memory.
  [[gnu::cold]] void stop(Failure::Cause cause, const std::string& why);

  /// Stops a builder that was given no items. Call it before a kernel or a read, where the builder would go
  /// out of bounds.
  void stop_if_empty();

  /// Called before the native copies to `target` on the host. If the native is running dry, this does not
  /// return.
  void before_read(const void* target, size_t bytes);

  /// Called for a free through Warp's own function. Returns false if the free must not reach Warp.
  bool may_free(CUdeviceptr address);

  /// Whether this call, if it succeeds, undoes the damage that the mark stands for.
  bool repairs(const Quarantine::Mark& mark) const;

  /// Whether a copy to `target` is a build's upload of its descriptor. A build from nothing launches no
  /// kernel.
  bool is_rebuilt_by_upload(CUdeviceptr target) const {
    return target != 0 && target == object_id_ && builds_anew(wrapper_.name);
  }

  uint64_t object_id() const { return object_id_; }
  const WarpLibrary& warp() const { return wrapper_.warp; }

  const Wrapper* inner_native = nullptr;  ///< The latest that it has called on the same kind of object.
  bool has_built = false;                 ///< These two are known only while work is screened.
  bool has_built_outside_capture = false;
  bool lacks_earlier_buffer = false;  ///< There was no room for one that an earlier failure left empty.
  Staging staging;

  bool is_about_same_kind(const Wrapper& other) const { return other.destructor == wrapper_.destructor; }

 private:
  bool cub_can_run();
  [[gnu::cold]] void check_volume_of_no_points();
  void rehearse();
  void enter(CallFrame& frame);
  bool has_made_object() const;
  [[gnu::cold]] void clean_up();
  void free_leftover_buffers();
  void remember_object();
  [[gnu::cold]] void clear_mark();
  bool failed_before_writing() const;
  const char* mark_object();
  const char* mark_matrix();
  const char* mark_unwritten_arrays();
  const char* add_mark(Quarantine::Mark mark, const char* damage);
  const char* mark_damage();
  bool can_run_again() const;
  [[gnu::cold]] void report();

  Core& core_;
  Wrapper& wrapper_;
  CallFrame& frame_;
  const uint64_t first_argument_ = frame_.integers[0];
  uint64_t object_id_ = 0;  // Zero unless it works on an object that exists already.
  Object object_;
  CUcontext callers_context_ = core_.driver.current_context();
  ReserveFirst reserved_{core_, wrapper_, *this};
  std::vector<CUdeviceptr> old_buffers_freed_;
  std::optional<Failure> refusal_;
  bool destination_was_resized_ = false;
  std::vector<uint64_t>
      unwritten_arrays_;  // Among the arguments of a sparse native that has no entry in the table.
  bool entered_ = false;
  bool escaped_ = false;
  std::jmp_buf exit_;
};

}  // namespace vramguard::warp
