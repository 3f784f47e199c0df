#include "shim/warp/graph_memory.hpp"

#include "shim/core/core.hpp"

namespace vramguard::warp {
namespace {

constexpr int64_t kWarpsCurrentStream = -1;

}  // namespace

[[gnu::noinline]] bool allocate_for_graph(const Wrapper& wrapper, CallFrame& frame) {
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

bool free_for_graph(CUdeviceptr address) {
  Core* core = core_if_made();
  return core != nullptr && core->ladder.free_for_graph(address);
}

}  // namespace vramguard::warp
