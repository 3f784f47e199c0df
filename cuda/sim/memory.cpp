// Plain, managed and pinned memory. Managed pages never move to the device.
#include "cuda/sim/machine.hpp"

using namespace vramguard;
using namespace vramguard::sim;

namespace {

constexpr uint64_t kAlignment = 512;

CUresult allocate(CUdeviceptr* address, size_t asked, Buffer::Kind kind) {
  return in_context([&](CUctx_st& context) {
    if (address == nullptr || asked == 0) return CUDA_ERROR_INVALID_VALUE;
    if (const CUresult status = check_unsafe_call(); status != CUDA_SUCCESS) return status;
    if (asked > SIZE_MAX / 2) return CUDA_ERROR_OUT_OF_MEMORY;
    const uint64_t bytes = round_up(asked, kAlignment);
    if (kind == Buffer::Kind::plain && !machine().device_of(context).take(bytes))
      return CUDA_ERROR_OUT_OF_MEMORY;
    *address = machine().addresses.reserve(bytes, true);
    if (*address == 0) return CUDA_ERROR_OUT_OF_MEMORY;
    if (kind == Buffer::Kind::pinned) machine().device_of(context).on_host += bytes;
    machine().buffers.emplace(*address, Buffer{kind, bytes, &context.owner(), nullptr, asked});
    return CUDA_SUCCESS;
  });
}

void release(CUdeviceptr address, const Buffer& buffer) {
  if (buffer.kind == Buffer::Kind::plain) machine().device_of(*buffer.context).used -= buffer.bytes;
  if (buffer.kind == Buffer::Kind::pinned) machine().device_of(*buffer.context).on_host -= buffer.bytes;
  if (buffer.kind == Buffer::Kind::pool) buffer.pool->used -= buffer.bytes;
  machine().addresses.retire(address);
}

CUresult wait_and_free(CUdeviceptr address, bool pinned) {
  return in_context([&](CUctx_st& context) {
    if (address == 0) return CUDA_SUCCESS;
    const auto found = machine().buffers.find(address);
    if (found == machine().buffers.end() || (found->second.kind == Buffer::Kind::pinned) != pinned) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    if (const CUresult status = check_unsafe_call(); status != CUDA_SUCCESS) return status;
    const CUresult status = synchronize(context.owner());
    if (const auto entry = machine().buffers.extract(address)) release(address, entry.mapped());
    return status;
  });
}

}  // namespace

void vramguard::sim::free_buffers_of(CUctx_st& context) {
  std::erase_if(machine().registered, [&](const auto& entry) { return entry.second.context == &context; });
  std::erase_if(machine().buffers, [&](const auto& entry) {
    if (entry.second.context == &context) release(entry.first, entry.second);
    return entry.second.context == &context;
  });
}

std::pair<CUdeviceptr, Buffer*> vramguard::sim::buffer_at(CUdeviceptr address) {
  if (auto after = machine().buffers.upper_bound(address); after != machine().buffers.begin()) {
    auto& [start, buffer] = *--after;
    if (address - start < buffer.asked) return {start, &buffer};
  }
  if (auto after = machine().registered.upper_bound(host_pointer(address));
      after != machine().registered.begin()) {
    const auto start = reinterpret_cast<CUdeviceptr>((--after)->first);
    if (address - start < after->second.asked) return {start, &after->second};
  }
  return {};
}

CUresult cuMemAlloc(CUdeviceptr* dptr, size_t bytesize) {
  return allocate(dptr, bytesize, Buffer::Kind::plain);
}

CUresult cuMemAllocPitch(CUdeviceptr* dptr, size_t* pPitch, size_t WidthInBytes, size_t Height,
                         unsigned int ElementSizeBytes) {
  if (pPitch == nullptr || (ElementSizeBytes != 4 && ElementSizeBytes != 8 && ElementSizeBytes != 16)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *pPitch = round_up(WidthInBytes, kAlignment);
  return allocate(dptr, *pPitch * Height, Buffer::Kind::plain);
}

CUresult cuMemAllocManaged(CUdeviceptr* dptr, size_t bytesize, unsigned int /*flags*/) {
  return allocate(dptr, bytesize, Buffer::Kind::managed);
}

CUresult cuMemFree(CUdeviceptr dptr) { return wait_and_free(dptr, false); }

CUresult cuMemHostAlloc(void** pp, size_t bytesize, unsigned int /*Flags*/) {
  CUdeviceptr address = 0;
  const CUresult status = allocate(pp != nullptr ? &address : nullptr, bytesize, Buffer::Kind::pinned);
  return status != CUDA_SUCCESS ? status : give(pp, host_pointer(address));
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* pdptr, void* p, unsigned int /*Flags*/) {
  return in_context([&](CUctx_st&) {
    const auto address = reinterpret_cast<CUdeviceptr>(p);
    return machine().addresses.contains(address, 1) ? give(pdptr, address) : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuMemFreeHost(void* p) { return wait_and_free(reinterpret_cast<CUdeviceptr>(p), true); }

CUresult cuMemAllocHost(void** pp, size_t bytesize) { return cuMemHostAlloc(pp, bytesize, 0); }

CUresult cuMemHostRegister(void* p, size_t bytesize, unsigned int /*Flags*/) {
  return in_context([&](CUctx_st& context) {
    if (p == nullptr || bytesize == 0) return CUDA_ERROR_INVALID_VALUE;
    return machine().registered.emplace(p, Buffer{Buffer::Kind::pinned, bytesize, &context}).second
               ? CUDA_SUCCESS
               : CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  });
}

CUresult cuMemHostUnregister(void* p) {
  return in_context([&](CUctx_st&) {
    return machine().registered.erase(p) > 0 ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  });
}
