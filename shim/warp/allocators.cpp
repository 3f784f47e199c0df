#include "shim/warp/allocators.hpp"

#include "shim/warp/guarded_call.hpp"
#include "shim/warp/messages.hpp"
#include "shim/warp/new_arrays.hpp"
#include "shim/warp/objects.hpp"

namespace vramguard::warp {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local Object* being_destroyed = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool inside_deallocator = false;

/// The guarded native of this Warp that made the call, if one did.
GuardedCall* calling_native(const Wrapper& wrapper) {
  GuardedCall* call = GuardedCall::running();
  return call != nullptr && &call->warp() == &wrapper.warp ? call : nullptr;
}

NativeScope::Requester requester_of(const Wrapper& wrapper, const CallFrame& frame) {
  const Arguments arguments(wrapper.signature, frame);
  const auto* tag = arguments.pointer<const char*>(Arg::tag);
  if (!arguments.has(Arg::tag) || (tag != nullptr && !wrapper.warp.library.contains(tag))) tag = "unreadable";
  return {.is_warps_allocator = true, .is_cache = tag != nullptr && is_cache_tag(tag), .tag = tag};
}

/// With spill on, what Warp allocates during a capture is movable memory, and not a node of the graph. It is
/// served above Warp's allocator, which would go looking for the node. Returns false to leave the call to
/// Warp.
[[gnu::noinline]] bool allocate_for_graph(const Wrapper& wrapper, CallFrame& frame) {
  constexpr int64_t kWarpsCurrentStream = -1;
  Core* core = core_if_made();
  const Arguments arguments(wrapper.signature, frame);
  if (core == nullptr || !core->captures.any() || !arguments.has(Arg::stream) || !wrapper.signature_is_sure ||
      wrapper.warp.stream_of == nullptr || arguments[Arg::size] <= 0)
    return false;
  auto* context = arguments.pointer<CUcontext>(Arg::context);
  const InContext current(core->driver, context);
  CUstream stream = arguments[Arg::stream] == kWarpsCurrentStream
                        ? wrapper.warp.stream_of(core->driver.current_context())
                        : arguments.pointer<CUstream>(Arg::stream);
  if (stream == nullptr || !core->driver.is_capturing(stream)) return false;
  frame.result = core->ladder.allocate_for_graph({.bytes = static_cast<size_t>(arguments[Arg::size]),
                                                  .kind = Kind::pool,
                                                  .stream = stream,
                                                  .caller = VRAMGUARD_CALLER(),
                                                  .library = &wrapper.warp.library});
  return frame.result != 0;
}

void allocate(const Wrapper& wrapper, CallFrame& frame) {
  if (!config().settings.spill || !allocate_for_graph(wrapper, frame)) wrapper.forward(frame);
}

[[gnu::hot]] void allocate_for_warp(const Wrapper& wrapper, CallFrame& frame) {
  const Override allocating(this_thread.allocating_for, &wrapper.warp.library);
  allocate(wrapper, frame);
  if (frame.result == 0) wrapper.warp.absorb_stale_error();
}

// Warp's own exception would say no more than that it failed.
void allocate_array(const Wrapper& wrapper, CallFrame& frame) {
  failure_awaits_python = false;
  std::optional<Shortfall> shortfall;
  {
    const Override listening(this_thread.array_shortfall, &shortfall);
    allocate_for_warp(wrapper, frame);
  }
  if (!shortfall) return;
  set_failure(report_failure(core(), wrapper.name, *shortfall, nullptr));
  failure_awaits_python = true;
}

}  // namespace

[[gnu::hot]] void run_allocator(Wrapper& wrapper, CallFrame& frame) {
  if (this_thread.allocating_for != nullptr)
    return allocate(wrapper, frame);  // One allocator calling another.
  if (GuardedCall* call = calling_native(wrapper)) {
    const Override asking(call->requester, requester_of(wrapper, frame));
    return allocate_for_warp(wrapper, frame);
  }
  if (wrapper.raises_in_python.load(std::memory_order_relaxed)) {
    allocate_array(wrapper, frame);
  } else {
    allocate_for_warp(wrapper, frame);
  }
  Core* own = core_if_made();
  if (own == nullptr || frame.result == 0 || this_thread.inside_hook) return;
  new_arrays.add(frame.result);
  // Any id in it is a leftover, which nothing may read.
  if (const auto array =
          own->accounts.quarantine.any() ? own->accounts.table.find(frame.result) : std::nullopt)
    own->accounts.quarantine.note_no_id(array->address, array->bytes);
  // The program's first array is the earliest sign that Warp uses the device, and the likeliest time for
  // room.
  wrapper.warp.cub.ensure(*own, wrapper.warp,
                          Arguments(wrapper.signature, frame).pointer<CUcontext>(Arg::context),
                          CubStart::Need::later);
}

[[gnu::hot]] bool may_free(CUdeviceptr address) {
  if (inside_deallocator) return true;
  if (being_destroyed != nullptr && std::erase(being_destroyed->lost_buffers, address) > 0) return false;
  GuardedCall* call = GuardedCall::running();
  return call == nullptr || call->may_free(address);
}

[[gnu::hot]] void run_deallocator(Wrapper& wrapper, CallFrame& frame) {
  const auto address = static_cast<CUdeviceptr>(Arguments(wrapper.signature, frame)[Arg::address]);
  if (!may_free(address) || (!inside_deallocator && config().settings.spill && core_if_made() != nullptr &&
                             core().ladder.free_for_graph(address)))
    return;
  const Override inside(inside_deallocator, true);
  wrapper.forward(frame);
}

void run_destructor(Wrapper& wrapper, CallFrame& frame) {
  const uint64_t id = frame.integers[0];
  Object object = live_objects->take(id);
  if (Core* own = core_if_made(); own != nullptr && own->accounts.quarantine.any())
    own->accounts.quarantine.remove(id);
  const Override destroying(being_destroyed, &object);
  wrapper.forward(frame);
}

}  // namespace vramguard::warp
