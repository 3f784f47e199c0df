#include "shim/warp/guarded_call.hpp"

#include <numeric>

#include "shim/warp/messages.hpp"
#include "shim/warp/new_arrays.hpp"
#include "shim/warp/objects.hpp"
#include "shim/warp/rehearsal.hpp"

namespace vramguard::warp {
namespace {

constexpr const char* kEmpty = "It has no triangles or boxes to build from, and needs at least one.";
constexpr const char* kNoPoints = "It has no points to build from, and needs at least one.";
constexpr const char* kCubIsBroken =
    "Warp's first sort or scan on this device found no room for its code, and none can work until the "
    "process ends.";
constexpr const char* kHalfBuilt =
    "The object is half built, and using it raises until it has been built again or deleted.";
constexpr const char* kHalfRewritten =
    "Its input is half rewritten, and using that raises until it has been cleared or deleted. For a sparse "
    "matrix, call bsr_set_zero and fill it again.";
constexpr const char* kHalfBuiltMatrix =
    "The destination matrix is half built, and using it raises until it has been set anew, cleared with "
    "bsr_set_zero, or deleted.";
constexpr const char* kUnwritten =
    "The destination matrix is half built, and using it raises until this call has succeeded on it, or it "
    "has "
    "been deleted.";
constexpr const char* kKeepsSize =
    "The object keeps the size that it once failed to grow to, however little this call asks of it. To go on "
    "with less, delete it and make a new one.";

}  // namespace

[[gnu::hot]] GuardedCall::GuardedCall(Core& core, Wrapper& wrapper, CallFrame& frame)
    : core_(core), wrapper_(wrapper), frame_(frame) {
  name = wrapper.name.c_str();
  can_run_dry = true;
  lends_past_default_cap = !wrapper.warp.is_audited;  // Only a loan is safe whatever the native does.
  if (auto known = wrapper.destructor != nullptr ? live_objects->find(first_argument_, wrapper.destructor)
                                                 : std::nullopt) {
    object_id_ = first_argument_;
    object_ = std::move(*known);
    return;
  }
  auto* named = Arguments(wrapper.signature, frame).pointer<CUcontext>(Arg::context);
  object_.context = named != nullptr ? named : callers_context_;
}

[[gnu::hot]] void GuardedCall::run() {
  reserved_.plan(frame_, object_);
  destination_was_resized_ = std::ranges::any_of(
      reserved_.needs().destination.resized, [](CUdeviceptr array) { return new_arrays.contains(array); });
  if (wrapper_.wants_spare && !wrapper_.works_in_place && wrapper_.function.needs == nullptr) {
    unwritten_arrays_ = wrapper_.signature.pointers_in(frame_);
    std::erase_if(unwritten_arrays_, [](uint64_t array) { return !new_arrays.contains(array); });
  }
  if (cub_can_run() && reserved_.reserve()) {
    const Override running(this_thread.native, this);
    if (reserved_.needs().is_empty) screens_work.store(true);
    rehearse();
    if (!is_dry) enter(frame_);
    if (!is_dry && reserved_.needs().has_no_points) check_volume_of_no_points();
    if (is_dry) clean_up();
  }
  const bool succeeded = entered_ && !is_dry;
  reserved_.finish(succeeded);
  if (wrapper_.destructor != nullptr && entered_) remember_object();
  if (!succeeded) return report();
  if (has_built && !reserved_.needs().has_no_points) clear_mark();
  if (borrowed > 0) announce_loan(wrapper_, *this);
}

[[gnu::hot]] bool GuardedCall::cub_can_run() {
  if (describes_a_volume(wrapper_.name)) return true;
  const CubStart::State state =
      wrapper_.warp.cub.ensure(core_, wrapper_.warp, object_.context, CubStart::Need::now);
  if (state == CubStart::State::broken) stop(Failure::Cause::half_built_object, kCubIsBroken);
  if (state == CubStart::State::no_room) {
    const InContext current(core_.driver, object_.context);
    const Override running(this_thread.native, this);
    const CUdevice device = core_.locator.device_of(nullptr);
    core_.failures.fail({.bytes = CubStart::room_needed(core_.driver, device),
                         .device = device,
                         .context = core_.driver.current_context(),
                         .site = &core_.accounts.site_of(VRAMGUARD_CALLER(), device, Kind::plain),
                         .driver_call = "cuKernelGetFunction"});
  }
  return !is_dry;
}

// Unless it has a status to set, Warp takes no points for a reason to do nothing, and does not say so.
void GuardedCall::check_volume_of_no_points() {
  if (!has_made_object()) {
    if (object_id_ == 0 || work_queued == 0) stop(Failure::Cause::bad_argument, kNoPoints);
  } else if (work_queued == 0) {
    core_.accounts.quarantine.add(
        {.address = frame_.result,
         .warp = &wrapper_.warp.library,
         .message = "The volume was made from no points, and holds no grid until it is rebuilt.",
         .was_captured = true,
         .is_merely_empty = true});
    screens_work.store(true);
    failure_awaits_python = wrapper_.raises_in_python;
  }
}

void GuardedCall::rehearse() {
  const CUdeviceptr miniature = reserved_.miniature();
  if (miniature == 0) return;
  CUstream stream = wrapper_.warp.stream_of(object_.context);
  const auto clear = [&] { return Rehearsal::clear(core_.driver, miniature, stream); };
  if (core_.submit(clear) == CUDA_SUCCESS) {
    Rehearsal rehearsal(wrapper_, frame_, reserved_.needs().miniature, miniature);
    enter(rehearsal.frame);
    work_queued = 0;  // The program's own data is untouched.
  }
  core_.ladder.release(miniature, reservation.stream);
}

// Nothing in this frame changes between the two returns of _setjmp.
[[gnu::hot, gnu::noinline]] void GuardedCall::enter(CallFrame& frame) {
  entered_ = true;
  if (_setjmp(exit_) == 0) wrapper_.forward(frame);  // NOLINT(cert-err52-cpp)
}

void GuardedCall::stop(Failure::Cause cause, const std::string& why) {
  if (is_dry) return;
  refusal_ = Failure{cause, wrapper_.name, wrapper_.name + " was refused. " + why};
  run_dry();
}

void GuardedCall::stop_if_empty() {
  if (reserved_.needs().is_empty) stop(Failure::Cause::bad_argument, kEmpty);
}

void GuardedCall::before_read(const void* target, size_t bytes) {
  stop_if_empty();
  if (!is_dry || escaped_) return;
  escaped_ = true;
  staging.free_for_read(target, bytes);
  _longjmp(exit_, 1);  // NOLINT(cert-err52-cpp)
}

[[gnu::hot]] bool GuardedCall::may_free(CUdeviceptr address) {
  if (address == 0) return true;
  if (!note_freed(address) && object_id_ != 0) {
    old_buffers_freed_.push_back(address);
    // A lost buffer was freed already, and its address may be someone else's by now.
    if (std::erase(object_.lost_buffers, address) > 0) return false;
  }
  // While a capture is open, Warp puts its frees off, and the spare would not be back for the next scratch.
  return !core_.captures.any() || !reservation.return_spare(address);
}

bool GuardedCall::repairs(const Quarantine::Mark& mark) const {
  const auto failed = [&](const Wrapper* native) {
    return native != nullptr && std::ranges::count(mark.failed_natives, native->name) > 0;
  };
  if (!mark.is_object()) {
    const Destination& destination = reserved_.needs().destination;
    return (destination.is_built_anew && mark.is_reached_by(destination.address)) ||
           (failed(&wrapper_) &&
            std::ranges::count(wrapper_.signature.pointers_in(frame_), mark.address) > 0);
  }
  return mark.address == object_id_ &&
         (builds_anew(wrapper_.name) || failed(&wrapper_) || failed(inner_native));
}

// An id is the address of something that the create allocated, unless the object only wraps the caller's
// memory.
bool GuardedCall::has_made_object() const {
  if (wrapper_.destructor == nullptr || object_id_ != 0 || escaped_ || frame_.result == 0) return false;
  return wrapper_.name.find("_create_") != std::string::npos ||
         std::ranges::count(taken, frame_.result, &Taken::address) > 0;
}

void GuardedCall::clean_up() {
  if (lookup_failed && shortfall) wrapper_.warp.cub.note_failed_lookup(shortfall->device);
  {
    const InContext current(core_.driver, shortfall  ? shortfall->context
                                          : escaped_ ? nullptr
                                                     : object_.context);
    this_thread.note_out_of_memory(wrapper_.warp.library);  // Running dry can leave other errors too.
    wrapper_.warp.absorb_stale_error();
    if (has_made_object()) {
      // A destructor takes the id where the create takes the context, and then the same choice of type, if
      // any.
      CallFrame destroy = frame_;
      destroy.integers[0] = frame_.result;
      vramguard_forward_call(&destroy, wrapper_.destructor, 0);
    }
    // After a return, what is still taken belongs to the native's object, if it has one.
    if (escaped_ || (wrapper_.destructor != nullptr && object_id_ == 0)) free_leftover_buffers();
  }
  for (const Taken& kept : taken) {
    core_.dry_ranges.change(kept.address, [&](DryRanges::Range& range) {
      range.is_kept = true;
      range.owner = object_id_;
    });
  }
  if (escaped_) core_.driver.cuCtxSetCurrent(callers_context_);
}

// A buffer with a tag that names no kind of object may be in some cache. Better a leak than a use after its
// free.
void GuardedCall::free_leftover_buffers() {
  const WarpLibrary& warp = wrapper_.warp;
  if (!warp.shows_its_allocations) return;
  const auto find = [&](const std::string& function) { return warp.symbol(function.c_str()); };
  for (const Taken& buffer : std::vector(taken)) {
    if (!buffer.requester.is_warps_allocator) {
      core_.ladder.release(buffer.address, buffer.stream);
    } else if (buffer.requester.tag == nullptr || is_object_tag(buffer.requester.tag, find)) {
      warp.free_device(nullptr, reinterpret_cast<void*>(buffer.address));
    }
  }
}

void GuardedCall::remember_object() {
  if (object_id_ == 0) {
    if (!is_dry && has_made_object()) {
      const Arguments arguments(wrapper_.signature, frame_);
      live_objects->put(frame_.result, Object::made_by(arguments, wrapper_.destructor, object_.context));
    }
    return;
  }
  const Needs& needs = reserved_.needs();
  if (needs.growth == 0 && old_buffers_freed_.empty()) return;
  if (escaped_) {
    object_.lost_buffers.insert(object_.lost_buffers.end(), old_buffers_freed_.begin(),
                                old_buffers_freed_.end());
  } else if (needs.growth > 0) {
    object_.items = needs.grown_items;
    object_.keys = needs.grown_keys;
  }
  live_objects->put(object_id_, object_);
}

// A captured build has not run yet, so it only makes up for a failure that did not run either.
void GuardedCall::clear_mark() {
  for (const Quarantine::Mark& mark : core_.accounts.quarantine.marks()) {
    if (repairs(mark) && (has_built_outside_capture || mark.was_captured))
      core_.accounts.quarantine.remove(mark.address);
  }
}

bool GuardedCall::failed_before_writing() const {
  return wrapper_.warp.is_audited && reserved_.needs().writes_last && shortfall &&
         shortfall->driver_call == nullptr;
}

const char* GuardedCall::mark_object() {
  const bool has_new_buffers =
      std::ranges::any_of(taken, [](const Taken& kept) { return !kept.requester.is_cache; });
  if (failed_before_writing() || (work_queued == 0 && !has_new_buffers && old_buffers_freed_.empty()))
    return nullptr;
  Quarantine::Mark mark{.address = object_id_, .failed_natives = {wrapper_.name}};
  if (inner_native != nullptr) mark.failed_natives.push_back(inner_native->name);
  return add_mark(std::move(mark), kHalfBuilt);
}

// Without the table nothing says which argument is the destination. An array that was never written is no
// input.
const char* GuardedCall::mark_unwritten_arrays() {
  for (const uint64_t address : unwritten_arrays_) {
    if (const auto array = core_.accounts.table.find(address)) {
      add_mark({.address = address,
                .array_bytes = array->bytes,
                .bytes_in_use = array->bytes,
                .failed_natives = {wrapper_.name}},
               kUnwritten);
    }
  }
  return kUnwritten;
}

const char* GuardedCall::mark_matrix() {
  if (!unwritten_arrays_.empty()) return mark_unwritten_arrays();
  if (!destination_was_resized_ && (work_queued == 0 || failed_before_writing())) return nullptr;
  Destination destination = reserved_.needs().destination;
  if (destination.address == 0 && wrapper_.works_in_place) {
    // Its first array stands for all of them: nothing can read a sparse matrix without its offsets.
    const std::vector<uint64_t> pointers = wrapper_.signature.pointers_in(frame_);
    destination = {pointers.empty() ? 0 : pointers.front(), SIZE_MAX};
  }
  const auto array = core_.accounts.table.find(destination.address);
  if (!array || array->site->library != &wrapper_.warp.library)
    return "What it writes may be half written, and must be made again.";
  return add_mark({.address = array->address,
                   .array_bytes = array->bytes,
                   .bytes_in_use = std::min(destination.bytes, array->bytes)},
                  wrapper_.works_in_place ? kHalfRewritten : kHalfBuiltMatrix);
}

const char* GuardedCall::add_mark(Quarantine::Mark mark, const char* damage) {
  mark.warp = &wrapper_.warp.library;
  mark.message = formatted("{} failed earlier. {}", wrapper_.name, damage);
  mark.was_captured = core_.captures.any();
  core_.accounts.quarantine.add(std::move(mark));
  screens_work.store(true);
  return damage;
}

// Returns what the user should know of the state that the call left, or null.
const char* GuardedCall::mark_damage() {
  if (object_id_ == 0) return wrapper_.wants_spare ? mark_matrix() : nullptr;
  const bool met_damage = refusal_ && refusal_->cause == Failure::Cause::half_built_object;
  const char* damage = entered_ && (!met_damage || work_queued != 0) ? mark_object() : nullptr;
  return lacks_earlier_buffer ? kKeepsSize : damage;
}

// Work that is queued will run. A native that nobody has read may, for one, have added to its output.
bool GuardedCall::can_run_again() const {
  return work_queued == 0 ||
         (!wrapper_.works_in_place && (object_id_ != 0 || wrapper_.function.needs != nullptr ||
                                       wrapper_.name.find("_create_") != std::string::npos));
}

void GuardedCall::report() {
  frame_.result = 0;  // Failure, for every native that returns anything.
  core_.stats.count(!entered_ ? Stat::refusals : escaped_ ? Stat::escapes : Stat::nulls);
  const char* damage = mark_damage();
  if (refusal_) return set_failure(std::move(*refusal_));
  if (!shortfall)
    return set_failure(report_impossible_request(wrapper_.name, impossible_bytes,
                                                 reserved_.needs().is_empty ? kEmpty : damage));

  const std::vector<size_t>& planned = reserved_.needs().buffers;
  if (wrapper_.warp.is_audited)
    shortfall->bytes = std::max(shortfall->bytes, std::accumulate(planned.begin(), planned.end(), size_t{0}));
  Failure failure = report_failure(core_, wrapper_.name, *shortfall, damage);
  failure.may_retry = failure.may_retry && can_run_again();
  set_failure(std::move(failure));
}

}  // namespace vramguard::warp
