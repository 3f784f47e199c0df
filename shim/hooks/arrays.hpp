#pragma once

#include "planner/array_size.hpp"
#include "shim/hooks/handlers.hpp"

namespace vramguard::hooks {

template <class Array>
CUresult create_array(const HookCall& call, Array* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                      unsigned levels, Forward forward) {
  if (array == nullptr || shape == nullptr) return forward();
  const CUdevice device = core().locator.device_of(nullptr);
  const Request request{.bytes = array_bytes(core().driver, device, *shape, levels, !core().captures.any()),
                        .kind = Kind::array,
                        .caller = call.caller};
  if (request.bytes == 0) return forward();
  CUdeviceptr handle = 0;
  return core().ladder.allocate(request, &handle, [&](size_t& /*taken*/) {
    const CUresult status = forward();
    if (status == CUDA_SUCCESS) handle = reinterpret_cast<uintptr_t>(*array);
    return status;
  });
}

struct CreateArray {
  static CUresult handle(const HookCall& call, PFN_cuArrayCreate_v3020 real, CUarray* array,
                         const CUDA_ARRAY_DESCRIPTOR* shape) {
    if (shape == nullptr) return real(array, shape);
    const CUDA_ARRAY3D_DESCRIPTOR flat{shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0};
    return create_array(call, array, &flat, 0, [&] { return real(array, shape); });
  }

  static CUresult handle(const HookCall& call, PFN_cuArray3DCreate_v3020 real, CUarray* array,
                         const CUDA_ARRAY3D_DESCRIPTOR* shape) {
    return create_array(call, array, shape, 0, [&] { return real(array, shape); });
  }

  static CUresult handle(const HookCall& call, PFN_cuMipmappedArrayCreate_v5000 real, CUmipmappedArray* array,
                         const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
    return create_array(call, array, shape, std::max(levels, 1U), [&] { return real(array, shape, levels); });
  }
};

struct DestroyArray {
  template <class Real, class Array>
  static CUresult handle(const HookCall& /*call*/, Real real, Array array) {
    SideTable& table = core().accounts.table;
    const auto entry = table.remove_handle(reinterpret_cast<uintptr_t>(array));
    const CUresult status = real(array);
    if (status != CUDA_SUCCESS && entry) table.insert_handle(*entry);
    return status;
  }
};

}  // namespace vramguard::hooks
