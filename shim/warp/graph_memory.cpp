#include "shim/warp/graph_memory.hpp"

#include "shim/ladder/ladder.hpp"

namespace vramguard::warp {
namespace {

constexpr int64_t kWarpsCurrentStream = -1;

}  // namespace

[[gnu::noinline]] bool allocate_for_graph(const Wrapper& wrapper, CallFrame& frame) {
  Ladder* ladder = ladder_if_made();
  const Arguments arguments(wrapper.signature, frame);
  if (ladder == nullptr || !ladder->captures.any() || !arguments.has(Arg::stream) ||
      !wrapper.signature_is_sure || wrapper.warp.stream_of == nullptr || arguments[Arg::size] <= 0)
    return false;
  auto* context = arguments.pointer<CUcontext>(Arg::context);
  const InContext current(ladder->driver, context);
  CUstream stream = arguments[Arg::stream] == kWarpsCurrentStream
                        ? wrapper.warp.stream_of(ladder->driver.current_context())
                        : arguments.pointer<CUstream>(Arg::stream);
  if (stream == nullptr || !ladder->driver.is_capturing(stream)) return false;
  frame.result = ladder->allocate_for_graph({.bytes = static_cast<size_t>(arguments[Arg::size]),
                                             .kind = Kind::pool,
                                             .stream = stream,
                                             .caller = VRAMGUARD_CALLER(),
                                             .library = &wrapper.warp.library});
  return frame.result != 0;
}

bool free_for_graph(CUdeviceptr address) {
  Ladder* ladder = ladder_if_made();
  return ladder != nullptr && ladder->free_for_graph(address);
}

}  // namespace vramguard::warp
