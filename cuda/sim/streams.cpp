// Streams. Work runs as late as the rules allow: a wait runs only what it depends on, and a query
// runs one piece, so that a poll ends but a missing dependency shows.
#include <atomic>

#include "cuda/sim/machine.hpp"

namespace vramguard::sim {
namespace {

/// The legacy stream and the blocking streams wait for each other.
void add_implicit_waits(Stream& stream, std::vector<Mark>& after) {
  const auto& legacy = stream.context->legacy;
  if (!stream.blocking) return;
  if (&stream != legacy.get()) {
    if (!legacy->queue.empty()) after.push_back(legacy->tail());
    return;
  }
  for (const auto& other : stream.context->streams) {
    if (other->blocking && other != legacy && !other->queue.empty()) after.push_back(other->tail());
  }
}

std::vector<Mark> marks_of(Stream& stream) {
  std::vector<Mark> marks{stream.tail()};
  if (&stream == stream.context->legacy.get()) add_implicit_waits(stream, marks);
  return marks;
}

CUresult after_waiting(CUctx_st& context) {
  for (CUmemoryPool pool : machine().device_of(context).pools) {
    pool->unseen = 0;
    trim(*pool, pool->release_threshold);
  }
  std::erase_if(context.streams,
                [](const auto& stream) { return stream->destroyed && stream->queue.empty(); });
  return context.sticky_error;
}

/// False if it stopped at work that waits for a value in memory.
bool run_until(const Mark& mark) {  // NOLINT(misc-no-recursion): work waits only for earlier work
  while (mark.stream != nullptr && mark.stream->done < mark.position) {
    Stream& stream = *mark.stream;
    const Work& work = stream.queue.front();
    for (const Mark& earlier : work.after) {
      if (!run_until(earlier)) return false;
    }
    if (work.is_ready && !work.is_ready()) return false;
    work.run();
    stream.queue.pop_front();
    ++stream.done;
  }
  return true;
}

bool run_one_piece(const std::shared_ptr<Stream>& stream) {
  return !stream->queue.empty() && run_until({stream, stream->done + 1});
}

/// Any stream may be the one to write a value that is waited for.
bool run_any_piece() { return std::ranges::any_of(all_streams(), run_one_piece); }

bool satisfies(cuuint32_t found, cuuint32_t value, unsigned flags) {
  switch (flags & ~static_cast<unsigned>(CU_STREAM_WAIT_VALUE_FLUSH)) {
    case CU_STREAM_WAIT_VALUE_EQ:
      return found == value;
    case CU_STREAM_WAIT_VALUE_AND:
      return (found & value) != 0;
    case CU_STREAM_WAIT_VALUE_NOR:
      return ~(found | value) != 0;
    default:
      return static_cast<int32_t>(found - value) >= 0;
  }
}

/// The host may use it meanwhile, without the driver's lock.
std::atomic_ref<cuuint32_t> word_at(CUdeviceptr address) {
  return std::atomic_ref(*static_cast<cuuint32_t*>(host_pointer(address)));
}

bool is_word(CUdeviceptr address) {
  return address % sizeof(cuuint32_t) == 0 && (buffer_at(address).second != nullptr || mapping_at(address));
}

CUresult check_wait_on(Stream& stream) {
  if (stream.capture != nullptr) {
    stream.capture->invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  const CUresult status = check_legacy_use(stream);
  return status != CUDA_SUCCESS ? status : check_unsafe_call();
}

}  // namespace

std::shared_ptr<Stream> new_stream(CUctx_st& context, bool blocking) {
  auto stream = std::make_shared<Stream>();
  stream->context = &context;
  stream->blocking = blocking;
  context.streams.push_back(stream);
  return stream;
}

CUresult submit(Stream& stream, std::function<void()> run, std::vector<Mark> after,
                std::function<bool()> is_ready) {
  if (stream.capture != nullptr) {
    if (stream.capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (is_ready) return CUDA_ERROR_NOT_SUPPORTED;  // A graph runs as one piece here.
    auto& nodes = stream.capture->graph->nodes;
    nodes.push_back({.run = std::move(run), .dependencies = std::move(stream.dependencies)});
    stream.dependencies = {&nodes.back()};
    return CUDA_SUCCESS;
  }
  if (const CUresult status = check_legacy_use(stream); status != CUDA_SUCCESS) return status;
  add_implicit_waits(stream, after);
  stream.queue.push_back({std::move(run), std::move(after), std::move(is_ready)});
  return CUDA_SUCCESS;
}

std::vector<Mark> all_work_of(CUctx_st& context) {
  std::vector<Mark> marks;
  for (const auto& stream : all_streams()) {
    const bool is_its_own = stream->context == &context || stream->context->primary == &context;
    if (is_its_own && !stream->queue.empty()) marks.push_back(stream->tail());
  }
  return marks;
}

CUresult query(const std::vector<Mark>& marks) {
  for (const Mark& mark : marks) {
    if (mark.stream == nullptr || mark.stream->done >= mark.position) continue;
    if (!run_one_piece(mark.stream)) run_any_piece();
    return CUDA_ERROR_NOT_READY;
  }
  return CUDA_SUCCESS;
}

CUresult wait_for(const std::vector<Mark>& marks, CUctx_st& context) {
  while (!std::ranges::all_of(marks, run_until)) {
    if (!run_any_piece()) pause_unlocked();
  }
  return after_waiting(context);
}

CUresult synchronize(CUctx_st& context) { return wait_for(all_work_of(context), context); }

}  // namespace vramguard::sim

using namespace vramguard::sim;

CUresult cuStreamCreate(CUstream* phStream, unsigned int Flags) {
  return in_context([&](CUctx_st& context) {
    if (phStream == nullptr) return CUDA_ERROR_INVALID_VALUE;
    auto stream = new_stream(context, (Flags & CU_STREAM_NON_BLOCKING) == 0);
    *phStream = reinterpret_cast<CUstream>(stream.get());
    machine().streams[*phStream] = std::move(stream);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamDestroy(CUstream hStream) {
  return on_stream(hStream, [&](Stream& stream) {
    if (machine().streams.erase(hStream) == 0) return CUDA_ERROR_INVALID_HANDLE;
    stream.destroyed = true;
    leave_capture(stream);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext* pctx) {
  return on_stream(hStream, [&](Stream& stream) { return give(pctx, stream.context); });
}

CUresult cuStreamGetId(CUstream hStream, unsigned long long* streamId) {
  return on_stream(hStream, [&](Stream& stream) { return give(streamId, stream.id); });
}

CUresult cuStreamGetFlags(CUstream hStream, unsigned int* flags) {
  return on_stream(hStream, [&](Stream& stream) {
    return give(flags, stream.blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
  });
}

CUresult cuStreamQuery(CUstream hStream) {
  return on_stream(hStream, [](Stream& stream) {
    const CUresult status = check_wait_on(stream);
    return status != CUDA_SUCCESS ? status : query(marks_of(stream));
  });
}

CUresult cuStreamSynchronize(CUstream hStream) {
  return on_stream(hStream, [](Stream& stream) {
    if (const CUresult status = check_wait_on(stream); status != CUDA_SUCCESS) return status;
    return wait_for(marks_of(stream), *stream.context);
  });
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned int flags) {
  return on_stream(stream, [&](Stream& waiting) {
    if (!is_word(addr)) return CUDA_ERROR_INVALID_VALUE;
    const auto is_ready = [=, context = waiting.context] {
      bool ready = true;  // A lost context waits for nothing.
      run_on_device(*context, [&] { ready = satisfies(word_at(addr).load(), value, flags); });
      return ready;
    };
    return submit(waiting, [] {}, {}, is_ready);
  });
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned int /*flags*/) {
  return on_stream(stream, [&](Stream& writing) {
    if (!is_word(addr)) return CUDA_ERROR_INVALID_VALUE;
    return submit(writing, [=, context = writing.context] {
      run_on_device(*context, [&] { word_at(addr).store(value); });
    });
  });
}
