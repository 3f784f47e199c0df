#pragma once

#include "shim/hooks/handlers.hpp"
#include "shim/warp/reach.hpp"

namespace vramguard::hooks {

struct BeginCapture {
  template <class Real, class... Rest>
  static CUresult handle(const HookCall& call, Real real, CUstream stream, Rest... rest) {
    constexpr bool kIsIntoGraph = sizeof...(rest) > 1;
    return begin(call.name_of(stream), kIsIntoGraph, [&] { return real(stream, rest...); });
  }
  static CUresult begin(CUstream stream, bool is_into_graph, Forward forward) {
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
};

/// It replaces what the graph held, and so counts as the capture of a new one.
struct BeginRecapture {
  template <class Real, class... Rest>
  static CUresult handle(const HookCall& call, Real real, CUstream stream, Rest... rest) {
    return BeginCapture::begin(call.name_of(stream), false, [&] { return real(stream, rest...); });
  }
};

/// "CUDA in graphics": a capture into a command list, which Vulkan or Direct3D runs later.
struct CaptureForGraphics {
  template <class Real, class Parameters>
  static CUresult handle(const HookCall& call, Real real, CUstream stream, Parameters parameters) {
    const auto forward = [&] { return real(stream, parameters); };
    const CUresult status =
        core().submit([&] { return core().captures.begin(call.name_of(stream), forward); });
    if (status == CUDA_SUCCESS && core().spill != nullptr)
      core().spill->stop_moves({spill::Hazard::Sign::called, std::string(call.symbol)});
    return status;
  }

  static CUresult handle(const HookCall& call, PFN_cuStreamEndCaptureToCig_v13010 real, CUstream stream) {
    const CUresult status = real(stream);
    if (status == CUDA_SUCCESS) core().captures.end(call.name_of(stream));
    return status;
  }
};

struct EndCapture {
  static CUresult handle(const HookCall& call, PFN_cuStreamEndCapture_v10000 real, CUstream stream,
                         CUgraph* graph) {
    const CUresult status = real(stream, graph);
    // An error may or may not have ended the capture.
    if (status == CUDA_SUCCESS || !core().driver.is_capturing(call.name_of(stream))) {
      core().captures.end(call.name_of(stream));
    }
    if (const auto& spill = core().spill) spill->deallocator.finish_late_frees();
    return status;
  }
};

struct DestroyStream {
  static CUresult handle(const HookCall& /*call*/, PFN_cuStreamDestroy_v4000 real, CUstream stream) {
    core().lender.before_stream_ends(stream);
    core().captures.end(stream);
    if (const auto& spill = core().spill) spill->before_stream_ends(stream);
    return real(stream);
  }
};

}  // namespace vramguard::hooks
