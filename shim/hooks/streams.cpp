#include "shim/hooks/handlers.hpp"
#include "shim/warp/reach.hpp"

namespace vramguard::hooks {

CUresult BeginCapture::begin(CUstream stream, bool is_into_graph, Forward forward) {
  const auto begin = [&] {
    const CUresult status = core().captures.begin(stream, forward);
    if (const Quarantine& marked = core().accounts.quarantine;
        marked.any() && !is_into_graph && status == CUDA_SUCCESS)
      warp::graph_reaches()->capture_began(core().driver, stream, marked.latest_serial());
    return status;
  };
  spill::Spill* spill = core().spill.get();
  if (spill == nullptr) return begin();
  spill->scheduler.before_capture(stream);
  const CUresult status = spill->scheduler.submit(begin);
  if (status == CUDA_SUCCESS) spill->access.recordings.began(stream, is_into_graph);
  return status;
}

CUresult CaptureForGraphics::begin(const HookCall& call, CUstream stream, Forward forward) {
  const CUresult status = core().submit([&] { return core().captures.begin(call.name_of(stream), forward); });
  if (status == CUDA_SUCCESS && core().spill != nullptr)
    core().spill->stop_moves(call.symbol, spill::Hazard::run_by_graphics);
  return status;
}

CUresult CaptureForGraphics::handle(const HookCall& call, PFN_cuStreamEndCaptureToCig_v13010 real,
                                    CUstream stream) {
  const CUresult status = real(stream);
  if (status == CUDA_SUCCESS) core().captures.end(call.name_of(stream));
  return status;
}

CUresult EndCapture::handle(const HookCall& call, PFN_cuStreamEndCapture_v10000 real, CUstream stream,
                            CUgraph* graph) {
  const CUresult status = real(stream, graph);
  // An error may or may not have ended the capture.
  if (status == CUDA_SUCCESS || !core().driver.is_capturing(call.name_of(stream))) {
    core().captures.end(call.name_of(stream));
  }
  if (const auto& spill = core().spill) spill->deallocator.finish_late_frees();
  return status;
}

CUresult DestroyStream::handle(const HookCall& /*call*/, PFN_cuStreamDestroy_v4000 real, CUstream stream) {
  core().lender.before_stream_ends(stream);
  core().captures.end(stream);
  if (const auto& spill = core().spill) spill->access.recordings.forget(stream);
  return real(stream);
}

}  // namespace vramguard::hooks
