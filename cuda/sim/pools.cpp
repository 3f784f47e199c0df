// Stream-ordered allocation.

#include "cuda/sim/machine.hpp"
// After it, since the first include of cuda.h decides what is exported.
#include "cuda/location.hpp"

using namespace vramguard;
using namespace vramguard::sim;

namespace {

constexpr uint64_t kPoolStep = 32 * kMiB;
constexpr uint64_t kPoolAlignment = 512;

Device& device_of(const CUmemPoolHandle_st& pool) {
  return machine().devices[static_cast<size_t>(pool.device)];
}

bool take_from(CUmemPoolHandle_st& pool, uint64_t bytes) {
  const uint64_t growth = less_or_zero(round_up(pool.used + bytes, kPoolStep), pool.reserved);
  if (!pool.on_host && !device_of(pool).take(growth)) return false;
  if (pool.on_host) device_of(pool).on_host += growth;
  pool.reserved += growth;
  pool.most_reserved = std::max(pool.most_reserved, pool.reserved);
  pool.used += bytes;
  pool.most_used = std::max(pool.most_used, pool.used);
  return true;
}

CUresult allocate(CUdeviceptr* address, size_t asked, CUmemoryPool named, CUstream handle) {
  return on_stream(handle, [&](Stream& stream) {
    if (address == nullptr) return CUDA_ERROR_INVALID_VALUE;
    if (asked == 0) return give(address, 0);
    Device& device = machine().device_of(*stream.context);
    if (device.attributes[CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] == 0) return CUDA_ERROR_NOT_SUPPORTED;
    if (asked > device.spec.total_bytes) return CUDA_ERROR_OUT_OF_MEMORY;

    Buffer buffer{Buffer::Kind::pool, round_up(asked, kPoolAlignment), nullptr,
                  named != nullptr ? named : device.current_pool, asked};
    if (stream.capture != nullptr) {
      CUgraph graph = stream.capture->graph;
      if (const CUresult status = submit(stream, [] {}); status != CUDA_SUCCESS) return status;
      buffer.kind = Buffer::Kind::graph;
      *address = place_in(*graph, buffer.pool->device, buffer.bytes);
      CUgraphNode_st& node = graph->nodes.back();
      node = {[] {}, CU_GRAPH_NODE_TYPE_MEM_ALLOC, *address, asked, buffer.pool->device, node.dependencies};
    } else if (const CUresult status = check_legacy_use(stream); status != CUDA_SUCCESS) {
      return status;
    } else if (!take_from(*buffer.pool, buffer.bytes)) {
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (buffer.kind == Buffer::Kind::pool) *address = machine().addresses.reserve(buffer.bytes, true);
    machine().buffers.insert_or_assign(*address, buffer);
    return CUDA_SUCCESS;
  });
}

CUresult free_plain_in_order(CUdeviceptr address, const Buffer& buffer, Stream& stream) {
  const CUresult status = submit(stream, [address, buffer] {
    machine().device_of(*buffer.context).used -= buffer.bytes;
    machine().addresses.retire(address);
  });
  if (status == CUDA_SUCCESS) machine().buffers.erase(address);
  return status;
}

CUresult free_in_order(CUdeviceptr address, CUstream handle) {
  return on_stream(handle, [&](Stream& stream) {
    if (address == 0) return CUDA_SUCCESS;
    const auto found = machine().buffers.find(address);
    if (found == machine().buffers.end()) return CUDA_ERROR_INVALID_VALUE;
    const Buffer buffer = found->second;
    if (buffer.kind == Buffer::Kind::graph) {  // It stays, since the graph may be launched again.
      const CUresult status = submit(stream, [] {});
      if (status == CUDA_SUCCESS && stream.capture != nullptr) {
        CUgraph graph = stream.capture->graph;
        graph->nodes.back().type = CU_GRAPH_NODE_TYPE_MEM_FREE;
        graph->nodes.back().address = address;
        graph->live.erase(address);
      }
      return status;
    }
    if (stream.capture != nullptr) return CUDA_ERROR_INVALID_VALUE;
    if (buffer.kind == Buffer::Kind::plain) return free_plain_in_order(address, buffer, stream);
    if (buffer.kind != Buffer::Kind::pool) return CUDA_ERROR_INVALID_VALUE;

    const CUresult status = submit(stream, [address, buffer] {
      buffer.pool->freeing -= buffer.bytes;
      buffer.pool->unseen += buffer.bytes;
      machine().addresses.retire(address);
    });
    if (status != CUDA_SUCCESS) return status;
    buffer.pool->used -= buffer.bytes;
    buffer.pool->freeing += buffer.bytes;
    machine().buffers.erase(found);
    return CUDA_SUCCESS;
  });
}

CUstream own_if_null(CUstream handle) { return handle != nullptr ? handle : CU_STREAM_PER_THREAD; }

}  // namespace

void vramguard::sim::trim(CUmemPoolHandle_st& pool, uint64_t keep) {
  const uint64_t needed = std::max(pool.used + pool.freeing + pool.unseen, std::min(keep, pool.reserved));
  const uint64_t released = less_or_zero(pool.reserved, round_up(needed, kPoolStep));
  pool.reserved -= released;
  (pool.on_host ? device_of(pool).on_host : device_of(pool).used) -= released;
}

CUresult cuMemAllocAsync(CUdeviceptr* dptr, size_t bytesize, CUstream hStream) {
  return allocate(dptr, bytesize, nullptr, hStream);
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr* dptr, size_t bytesize, CUstream hStream) {
  return allocate(dptr, bytesize, nullptr, own_if_null(hStream));
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* dptr, size_t bytesize, CUmemoryPool pool, CUstream hStream) {
  return pool != nullptr ? allocate(dptr, bytesize, pool, hStream) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream) { return free_in_order(dptr, hStream); }
CUresult cuMemFreeAsync_ptsz(CUdeviceptr dptr, CUstream hStream) {
  return free_in_order(dptr, own_if_null(hStream));
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool_out, CUdevice dev) {
  return on_device(dev, [&](Device& device) { return give(pool_out, &device.pool); });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice dev) {
  return on_device(dev, [&](Device& device) { return give(pool, device.current_pool); });
}

CUresult cuDeviceSetMemPool(CUdevice dev, CUmemoryPool pool) {
  return on_device(dev, [&](Device& device) {
    if (pool == nullptr || pool->on_host || pool->device != dev) return CUDA_ERROR_INVALID_VALUE;
    return give(&device.current_pool, pool);
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* poolProps) {
  if (pool == nullptr || poolProps == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto named = device_named_by(poolProps->location);
  const bool on_host = !named;
  const CUdevice ordinal = named.value_or(0);
  return on_device(ordinal, [&](Device& device) {
    return give(pool, device.pools.emplace_back(new CUmemPoolHandle_st{ordinal, on_host}));
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return when_initialized([&] {
    if (pool == nullptr || pool == &device_of(*pool).pool) return CUDA_ERROR_INVALID_VALUE;
    if (Device& device = device_of(*pool); device.current_pool == pool) device.current_pool = &device.pool;
    pool->release_threshold = 0;  // It lives on, emptying as its buffers are freed.
    trim(*pool, 0);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t minBytesToKeep) {
  return when_initialized([&] {
    trim(*pool, minBytesToKeep);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void* value) {
  return when_initialized([&] {
    if (pool == nullptr || value == nullptr) return CUDA_ERROR_INVALID_VALUE;
    const auto* const input = static_cast<const cuuint64_t*>(value);
    if (attr == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return give(&pool->release_threshold, *input);
    if (attr == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
      return *input == 0 ? give(&pool->most_reserved, pool->reserved) : CUDA_ERROR_INVALID_VALUE;
    if (attr == CU_MEMPOOL_ATTR_USED_MEM_HIGH)
      return *input == 0 ? give(&pool->most_used, pool->used) : CUDA_ERROR_INVALID_VALUE;
    return CUDA_ERROR_NOT_SUPPORTED;
  });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void* value) {
  return when_initialized([&] {
    auto* const output = static_cast<cuuint64_t*>(value);
    if (attr == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) return give(output, pool->reserved);
    if (attr == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) return give(output, pool->most_reserved);
    if (attr == CU_MEMPOOL_ATTR_USED_MEM_CURRENT) return give(output, pool->used);
    if (attr == CU_MEMPOOL_ATTR_USED_MEM_HIGH) return give(output, pool->most_used);
    if (attr == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return give(output, pool->release_threshold);
    return CUDA_ERROR_NOT_SUPPORTED;
  });
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* map, size_t count) {
  return when_initialized([&] {
    if (pool == nullptr || map == nullptr) return CUDA_ERROR_INVALID_VALUE;
    for (const CUmemAccessDesc& one : std::span(map, count)) pool->peers[one.location.id] = one.flags;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags* flags, CUmemoryPool memPool, CUmemLocation* location) {
  return when_initialized([&] {
    if (memPool == nullptr || location == nullptr) return CUDA_ERROR_INVALID_VALUE;
    const bool is_own = !memPool->on_host && location->id == memPool->device;
    return give(flags, is_own ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : memPool->peers[location->id]);
  });
}
