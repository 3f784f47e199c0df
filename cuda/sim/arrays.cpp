// Arrays take memory, and hold no data.

#include "cuda/sim/machine.hpp"

using namespace vramguard;
using namespace vramguard::sim;

namespace {

uint64_t bytes_of(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  const uint64_t texel = uint64_t{shape.NumChannels} * (shape.Format == CU_AD_FORMAT_FLOAT ? 4 : 1);
  uint64_t bytes = 0;
  for (unsigned level = 0; level < levels; ++level) {
    const auto side = [&](size_t length) { return std::max<uint64_t>(length >> level, 1); };
    bytes += round_up(side(shape.Width) * texel, 64) * side(shape.Height) * side(shape.Depth);
  }
  return round_up(bytes, 64 * kKiB);
}

template <class Handle>
CUresult create(Handle* handle, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  return in_context([&](CUctx_st& context) {
    if (handle == nullptr || shape == nullptr || shape->Width == 0) return CUDA_ERROR_INVALID_VALUE;
    if (shape->Format != CU_AD_FORMAT_FLOAT && shape->Format != CU_AD_FORMAT_UNSIGNED_INT8)
      return CUDA_ERROR_NOT_SUPPORTED;
    auto array = std::make_unique<Array>(bytes_of(*shape, std::clamp(levels, 1U, 32U)),
                                         (shape->Flags & CUDA_ARRAY3D_DEFERRED_MAPPING) == 0, &context);
    if (array->has_memory && !machine().device_of(context).take(array->bytes))
      return CUDA_ERROR_OUT_OF_MEMORY;
    *handle = reinterpret_cast<Handle>(array.get());
    machine().arrays[*handle] = std::move(array);
    return CUDA_SUCCESS;
  });
}

void give_back(const Array& array) {
  if (array.has_memory) machine().device_of(*array.context).used -= array.bytes;
}

CUresult destroy(const void* handle) {
  return in_context([&](CUctx_st&) {
    const auto array = machine().arrays.extract(handle);
    if (array.empty()) return CUDA_ERROR_INVALID_HANDLE;
    give_back(*array.mapped());
    return CUDA_SUCCESS;
  });
}

CUresult measure(CUDA_ARRAY_MEMORY_REQUIREMENTS* needs, const void* handle) {
  return when_initialized([&] {
    const auto array = machine().arrays.find(handle);
    if (array == machine().arrays.end() || array->second->has_memory) return CUDA_ERROR_INVALID_VALUE;
    return give(needs, {array->second->bytes, 64 * kKiB});
  });
}

}  // namespace

void vramguard::sim::free_arrays_of(CUctx_st& context) {
  std::erase_if(machine().arrays, [&](const auto& entry) {
    if (entry.second->context == &context) give_back(*entry.second);
    return entry.second->context == &context;
  });
}

CUresult cuArrayCreate(CUarray* pHandle, const CUDA_ARRAY_DESCRIPTOR* pAllocateArray) {
  if (pAllocateArray == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto& [width, height, format, channels] = *pAllocateArray;
  const CUDA_ARRAY3D_DESCRIPTOR shape{width, height, 0, format, channels, 0};
  return create(pHandle, &shape, 1);
}

CUresult cuArray3DCreate(CUarray* pHandle, const CUDA_ARRAY3D_DESCRIPTOR* pAllocateArray) {
  return create(pHandle, pAllocateArray, 1);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* pHandle, const CUDA_ARRAY3D_DESCRIPTOR* pMipmappedArrayDesc,
                                unsigned int numMipmapLevels) {
  return create(pHandle, pMipmappedArrayDesc, numMipmapLevels);
}

CUresult cuArrayDestroy(CUarray hArray) { return destroy(hArray); }
CUresult cuMipmappedArrayDestroy(CUmipmappedArray hMipmappedArray) { return destroy(hMipmappedArray); }

CUresult cuArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* memoryRequirements, CUarray array,
                                      CUdevice /*device*/) {
  return measure(memoryRequirements, array);
}

CUresult cuMipmappedArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* memoryRequirements,
                                               CUmipmappedArray mipmap, CUdevice /*device*/) {
  return measure(memoryRequirements, mipmap);
}
