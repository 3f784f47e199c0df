// Modules and launches, and the fault that a bad pointer causes.
#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <numeric>

#include "common/sizes.hpp"
#include "cuda/sim/machine.hpp"

struct CUfunc_st {
  struct Parameter {
    size_t offset;
    size_t bytes;
  };

  /// A parameter is aligned to the largest power of two, up to 8, that divides its size.
  explicit CUfunc_st(const vramguard::sim::Kernel& kernel) : kernel(kernel) {
    for (size_t i = 0; i < kernel.parameter_count; ++i) {
      const size_t bytes = kernel.parameter_sizes != nullptr ? kernel.parameter_sizes[i] : sizeof(uint64_t);
      parameters.push_back({vramguard::round_up(packed_bytes, std::gcd(bytes, sizeof(uint64_t))), bytes});
      packed_bytes = parameters.back().offset + bytes;
    }
  }

  vramguard::sim::Kernel kernel;
  std::string name{kernel.name};
  std::vector<Parameter> parameters;
  size_t packed_bytes = 0;
  bool loaded = false;
  bool found_no_room = false;

  /// As on the real driver, it is tried once only.
  CUresult load(const CUctx_st& context) {
    if (found_no_room) return CUDA_ERROR_UNKNOWN;
    loaded = loaded || vramguard::sim::machine().device_of(context).take(kernel.code_bytes);
    found_no_room = !loaded;
    return loaded ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  }
};

struct CUmod_st {
  std::vector<CUfunc_st> functions;
};

namespace vramguard::sim {
namespace {

thread_local sigjmp_buf* device_work = nullptr;
struct sigaction programs_action{};

void on_fault(int signal) {
  if (device_work != nullptr) siglongjmp(*device_work, 1);
  sigaction(signal, &programs_action, nullptr);  // Another thread's own crash. It faults again, as it should.
}

/// The packed parameters that a launch's `extra` names, or null.
const char* packed_parameters(void** extra, size_t least_bytes) {
  const char* packed = nullptr;
  size_t bytes = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) packed = static_cast<const char*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = *static_cast<const size_t*>(extra[1]);
  }
  return bytes >= least_bytes ? packed : nullptr;
}

CUresult launch(CUfunction function, CUstream handle, void** pointers, void** extra) {
  return on_stream(handle, [&](Stream& stream) {
    if (function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
    const char* packed = packed_parameters(extra, function->packed_bytes);
    if (!function->parameters.empty() && (pointers == nullptr) == (packed == nullptr))
      return CUDA_ERROR_INVALID_VALUE;
    if (const CUresult loading = function->load(*stream.context)) return loading;
    std::vector<uint64_t> words;
    for (size_t i = 0; i < function->parameters.size(); ++i) {
      const auto [offset, bytes] = function->parameters[i];
      const size_t first = words.size();
      words.resize(first + round_up(bytes, sizeof(uint64_t)) / sizeof(uint64_t));
      std::memcpy(words.data() + first, pointers != nullptr ? pointers[i] : packed + offset, bytes);
    }
    const CUresult status = submit(stream, [context = stream.context, run = function->kernel.run, words] {
      if (run != nullptr) run_on_device(*context, [&] { run(words.data()); });
    });
    if (status == CUDA_SUCCESS && stream.capture != nullptr) {
      CUgraphNode_st& node = stream.capture->graph->nodes.back();
      node.function = function;
      node.words = std::move(words);
    }
    return status;
  });
}

}  // namespace

void run_on_device(CUctx_st& context, FunctionRef<void()> work) {
  if (context.sticky_error != CUDA_SUCCESS) return;
  struct sigaction action{};
  action.sa_handler = on_fault;
  sigaction(SIGSEGV, &action, &programs_action);
  sigjmp_buf fault;
  if (sigsetjmp(fault, 1) == 0) {
    device_work = &fault;
    work();
  } else {
    context.sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
  }
  device_work = nullptr;
  sigaction(SIGSEGV, &programs_action, nullptr);
}

}  // namespace vramguard::sim

using namespace vramguard::sim;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context([&](CUctx_st&) {
    if (module == nullptr || image == nullptr) return CUDA_ERROR_INVALID_VALUE;
    if (std::strncmp(static_cast<const char*>(image), Image::kMagic.data(), Image::kMagic.size()) != 0) {
      return CUDA_ERROR_INVALID_IMAGE;
    }
    *module = new CUmod_st;
    for (const Kernel& kernel : static_cast<const Image*>(image)->kernels)
      (*module)->functions.emplace_back(kernel);
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleUnload(CUmodule hmod) {
  delete hmod;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule hmod, const char* name) {
  return in_context([&](CUctx_st& context) {
    const auto found =
        std::ranges::find(hmod->functions, name, [](const CUfunc_st& one) { return one.kernel.name; });
    if (found == hmod->functions.end()) return CUDA_ERROR_NOT_FOUND;
    if (found->kernel.loads_at_lookup && found->load(context) == CUDA_ERROR_OUT_OF_MEMORY)
      return CUDA_ERROR_OUT_OF_MEMORY;
    return give(hfunc, &*found);
  });
}

CUresult cuLaunchKernel(CUfunction f, unsigned int /*gridDimX*/, unsigned int /*gridDimY*/,
                        unsigned int /*gridDimZ*/, unsigned int /*blockDimX*/, unsigned int /*blockDimY*/,
                        unsigned int /*blockDimZ*/, unsigned int /*sharedMemBytes*/, CUstream hStream,
                        void** kernelParams, void** extra) {
  return launch(f, hStream, kernelParams, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction f, void** kernelParams, void** extra) {
  return config != nullptr ? launch(f, config->hStream, kernelParams, extra) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned int /*gridDimX*/, unsigned int /*gridDimY*/,
                                   unsigned int /*gridDimZ*/, unsigned int /*blockDimX*/,
                                   unsigned int /*blockDimY*/, unsigned int /*blockDimZ*/,
                                   unsigned int /*sharedMemBytes*/, CUstream hStream, void** kernelParams) {
  return launch(f, hStream, kernelParams, nullptr);
}

// Copies and fills pass for kernels here, and have no function.
CUresult cuGraphKernelNodeGetParams(CUgraphNode hNode, CUDA_KERNEL_NODE_PARAMS* nodeParams) {
  hNode->parameters.clear();
  if (hNode->function == nullptr) return give(nodeParams, {});
  uint64_t* next = hNode->words.data();
  for (const auto& parameter : hNode->function->parameters) {
    hNode->parameters.push_back(next);
    const size_t words_taken = vramguard::round_up(parameter.bytes, sizeof(uint64_t)) / sizeof(uint64_t);
    next += words_taken;
  }
  return give(nodeParams, {.func = hNode->function, .kernelParams = hNode->parameters.data()});
}

CUresult cuFuncGetParamInfo(CUfunction func, size_t paramIndex, size_t* paramOffset, size_t* paramSize) {
  if (func == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (paramIndex >= func->parameters.size()) return CUDA_ERROR_INVALID_VALUE;
  give(paramSize, func->parameters[paramIndex].bytes);
  return give(paramOffset, func->parameters[paramIndex].offset);
}

CUresult cuFuncGetName(const char** name, CUfunction hfunc) {
  return hfunc != nullptr ? give(name, hfunc->name.c_str()) : CUDA_ERROR_INVALID_HANDLE;
}

// There are no libraries here, so no handle is a kernel's.
CUresult cuKernelGetName(const char** /*name*/, CUkernel /*hfunc*/) { return CUDA_ERROR_INVALID_HANDLE; }

CUresult cuKernelGetParamInfo(CUkernel /*kernel*/, size_t /*paramIndex*/, size_t* /*paramOffset*/,
                              size_t* /*paramSize*/) {
  return CUDA_ERROR_INVALID_HANDLE;
}

CUresult vramguard_sim_make_function(CUfunction* function, void (*run)(const uint64_t*),
                                     size_t parameter_count, const uint32_t* parameter_sizes) {
  static auto* const made = new std::deque<CUfunc_st>;
  return when_initialized([&] {
    return give(function,
                &made->emplace_back(Kernel{
                    .run = run, .parameter_count = parameter_count, .parameter_sizes = parameter_sizes}));
  });
}

CUresult vramguard_sim_name_function(CUfunction function, const char* name) {
  return when_initialized([&] { return give(&function->name, std::string(name)); });
}
