// Copies and fills. Their ranges are checked when they are queued; memory that has gone by the time they run
// faults.

#include <cstring>

#include "cuda/sim/machine.hpp"

using namespace vramguard::sim;

namespace {

bool is_registered(CUdeviceptr address, size_t bytes) {
  const auto after = machine().registered.upper_bound(host_pointer(address));
  if (after == machine().registered.begin()) return false;
  const auto& [start, range] = *std::prev(after);
  return address - reinterpret_cast<CUdeviceptr>(start) + bytes <= range.bytes;
}

bool is_pinned(const void* host) {
  bool pinned = false;
  when_initialized([&] {
    const Buffer* buffer = buffer_at(reinterpret_cast<CUdeviceptr>(host)).second;
    return give(&pinned, buffer != nullptr && buffer->kind == Buffer::Kind::pinned);
  });
  return pinned;
}

CUresult queue(CUstream handle, std::initializer_list<CUdeviceptr> ranges, size_t bytes,
               const std::function<void()>& work) {
  return on_stream(handle, [&](Stream& stream) {
    if (bytes == 0) return CUDA_SUCCESS;
    for (const CUdeviceptr address : ranges) {
      if (!machine().addresses.contains(address, bytes) && !is_registered(address, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    }
    return submit(stream, [context = stream.context, work] { run_on_device(*context, work); });
  });
}

/// Zeros over a whole buffer take no RAM, so a simulated device may be filled that is larger than the host.
void fill(CUdeviceptr address, unsigned char value, size_t bytes) {
  const auto buffer = machine().buffers.find(address);
  const bool clears_buffer = value == 0 && buffer != machine().buffers.end() && buffer->second.bytes == bytes;
  if (!clears_buffer || madvise(host_pointer(address), bytes, MADV_DONTNEED) != 0)
    std::memset(host_pointer(address), value, bytes);
}

void fill_words(CUdeviceptr address, unsigned value, size_t count) {
  if (value == 0) return clear_bytes(address, count * sizeof value);
  auto* const words = static_cast<unsigned*>(host_pointer(address));
  const size_t stride = machine().fill_stride;
  for (size_t n = 0; n < count; n += stride) words[n] = value;
  words[count - 1] = value;
}

CUresult then_wait(CUresult status, CUstream handle) {
  return status != CUDA_SUCCESS ? status : cuStreamSynchronize(handle);
}

}  // namespace

// Pageable memory is read at the call, and pinned memory when the copy runs.
CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount, CUstream hStream) {
  if (is_pinned(srcHost))
    return cuMemcpyDtoDAsync(dstDevice, reinterpret_cast<CUdeviceptr>(srcHost), ByteCount, hStream);
  const auto* first = static_cast<const char*>(srcHost);
  return queue(hStream, {dstDevice}, ByteCount, [dstDevice, staged = std::vector(first, first + ByteCount)] {
    std::memcpy(host_pointer(dstDevice), staged.data(), staged.size());
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  return queue(hStream, {dstDevice, srcDevice}, ByteCount,
               [=] { copy_bytes(dstDevice, srcDevice, ByteCount); });
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
  return queue(hStream, {dstDevice}, N, [=] { fill(dstDevice, uc, N); });
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned int ui, size_t N, CUstream hStream) {
  return queue(hStream, {dstDevice}, N * sizeof ui, [=] { fill_words(dstDevice, ui, N); });
}

CUresult vramguard_sim_set_fill_stride(size_t words) {
  return when_initialized(
      [&] { return words == 0 ? CUDA_ERROR_INVALID_VALUE : give(&machine().fill_stride, words); });
}

// Each end is device memory or pinned memory, so nothing is staged and nothing waits.
CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream) {
  return cuMemcpyDtoDAsync(dst, src, ByteCount, hStream);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount) {
  return then_wait(cuMemcpyHtoDAsync(dstDevice, srcHost, ByteCount, nullptr), nullptr);
}

// A copy to pageable memory waits, as the real one does.
CUresult cuMemcpyDtoHAsync(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  if (is_pinned(dstHost))
    return cuMemcpyDtoDAsync(reinterpret_cast<CUdeviceptr>(dstHost), srcDevice, ByteCount, hStream);
  const auto copy = [=] { std::memcpy(dstHost, host_pointer(srcDevice), ByteCount); };
  return then_wait(queue(hStream, {srcDevice}, ByteCount, copy), hStream);
}

CUresult cuMemcpyDtoH(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
  return then_wait(cuMemcpyDtoHAsync(dstHost, srcDevice, ByteCount, nullptr), nullptr);
}
