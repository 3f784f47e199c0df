// Stream capture, with the rules by which other calls invalidate it.
#include <ranges>

#include "cuda/sim/machine.hpp"

namespace vramguard::sim {
namespace {

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult invalidate(const std::vector<std::shared_ptr<Stream>>& streams, CUresult error,
                    FunctionRef<bool(const Stream&)> is_broken) {
  CUresult status = CUDA_SUCCESS;
  for (const auto& stream : streams) {
    if (stream->capture == nullptr || !is_broken(*stream)) continue;
    stream->capture->invalidated = true;
    status = error;
  }
  return status;
}

CUresult begin_capture(CUstream handle, CUgraph into, std::span<const CUgraphNode> after,
                       CUstreamCaptureMode mode) {
  return on_stream(handle, [&](Stream& stream) {
    if (&stream == stream.context->legacy.get()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream.capture != nullptr) return CUDA_ERROR_ILLEGAL_STATE;
    stream.capture = std::make_shared<Capture>(into != nullptr ? into : new CUgraph_st, mode,
                                               std::this_thread::get_id(), &stream);
    stream.dependencies.assign(after.begin(), after.end());
    return CUDA_SUCCESS;
  });
}

CUstreamCaptureStatus status_of(const Stream& stream) {
  if (stream.capture == nullptr) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

/// Whether the origin comes after all that the other streams have captured.
bool is_joined(const Stream& origin) {
  std::set<CUgraphNode> before(origin.dependencies.begin(), origin.dependencies.end());
  for (CUgraphNode_st& node : std::views::reverse(origin.capture->graph->nodes)) {
    if (before.contains(&node)) before.insert(node.dependencies.begin(), node.dependencies.end());
  }
  return std::ranges::all_of(all_streams(), [&](const auto& stream) {
    return stream->capture != origin.capture ||
           std::ranges::all_of(stream->dependencies, [&](CUgraphNode node) { return before.contains(node); });
  });
}

}  // namespace

CUresult check_unsafe_call() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  const auto forbids = [](const Stream& stream) {
    const Capture& capture = *stream.capture;
    if (capture.thread == std::this_thread::get_id()) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  };
  return invalidate(all_streams(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, forbids);
}

CUresult check_device_wide_wait(CUctx_st& context) {
  return invalidate(context.streams, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                    [](const Stream&) { return true; });
}

CUresult check_legacy_use(Stream& stream) {
  if (&stream != stream.context->legacy.get()) return CUDA_SUCCESS;
  return invalidate(stream.context->streams, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                    [](const Stream& other) { return other.blocking; });
}

CUresult wait_in_capture(Stream& stream, const CUevent_st& event) {
  const auto fail = [&](CUresult error) {
    if (stream.capture != nullptr) stream.capture->invalidated = true;
    if (event.capture != nullptr) event.capture->invalidated = true;
    return error;
  };
  if (event.capture == nullptr)
    return event.mark.stream == nullptr ? CUDA_SUCCESS : fail(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  if (event.capture->graph == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (event.capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  if (&stream == stream.context->legacy.get()) return fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (stream.capture != nullptr && stream.capture != event.capture)
    return fail(CUDA_ERROR_STREAM_CAPTURE_MERGE);
  stream.capture = event.capture;
  for (CUgraphNode node : event.dependencies) {
    if (std::ranges::count(stream.dependencies, node) == 0) stream.dependencies.push_back(node);
  }
  return CUDA_SUCCESS;
}

void leave_capture(Stream& stream) {
  const auto capture = stream.capture;
  if (capture == nullptr) return;
  const bool ends = capture->origin == &stream;
  if (ends) capture->graph = nullptr;
  for (const auto& other : all_streams()) {
    if (ends ? other->capture != capture : other.get() != &stream) continue;
    other->capture = nullptr;
    other->dependencies.clear();
  }
}

}  // namespace vramguard::sim

using namespace vramguard::sim;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (mode == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::swap(*mode, thread_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
  return begin_capture(hStream, nullptr, {}, mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream hStream, CUgraph hGraph, const CUgraphNode* dependencies,
                                     const CUgraphEdgeData* /*dependencyData*/, size_t numDependencies,
                                     CUstreamCaptureMode mode) {
  return hGraph != nullptr ? begin_capture(hStream, hGraph, {dependencies, numDependencies}, mode)
                           : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  return on_stream(hStream, [&](Stream& stream) {
    if (stream.capture == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
    if (stream.capture->origin != &stream) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
    const Capture capture = *stream.capture;
    const bool joined = is_joined(stream);
    leave_capture(stream);
    if (!capture.invalidated && joined) return give(phGraph, capture.graph);
    delete capture.graph;
    give(phGraph, nullptr);
    return capture.invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  });
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus* captureStatus) {
  return on_stream(hStream, [&](Stream& stream) { return give(captureStatus, status_of(stream)); });
}

CUresult cuStreamGetCaptureInfo(CUstream hStream, CUstreamCaptureStatus* captureStatus_out,
                                cuuint64_t* id_out, CUgraph* graph_out, const CUgraphNode** dependencies_out,
                                const CUgraphEdgeData** edgeData_out, size_t* numDependencies_out) {
  return on_stream(hStream, [&](Stream& stream) {
    if (edgeData_out != nullptr && dependencies_out == nullptr) return CUDA_ERROR_INVALID_VALUE;
    give(id_out, stream.capture != nullptr ? stream.capture->id : 0);
    give(graph_out, stream.capture != nullptr ? stream.capture->graph : nullptr);
    stream.edges.resize(stream.dependencies.size());
    give(dependencies_out, stream.dependencies.data());
    give(edgeData_out, stream.edges.data());
    give(numDependencies_out, stream.dependencies.size());
    return give(captureStatus_out, status_of(stream));
  });
}
