// The simulated driver with the functions of CUDA 13.1 to 13.5 that matter to spill, and with some that no
// CUDA has yet. What is not defined here comes from the healthy one, which this library depends on. It goes
// without cuda.h, so that it builds with any version's.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "common/real_dlsym.hpp"

namespace {

void* symbol_in(const char* library, const char* name) {
  return vramguard::real_dlsym()(dlopen(library, RTLD_LAZY | RTLD_NOLOAD), name);
}

void (*while_inside)() = [] {};

}  // namespace

struct Echo {
  std::array<double, 20> values;
};

#pragma GCC visibility push(default)
extern "C" {

int cuStreamBeginCaptureToGraph(void* stream, void* graph, void* after, void* edges, size_t count, int mode);

/// The test's own code, which each function below then runs in place of any work.
void future_set_work(void (*work)()) { while_inside = work; }

#define FUNCTION(name) \
  int name() {         \
    while_inside();    \
    return 0;          \
  }
FUNCTION(cuMemcpyWithAttributesAsync)
FUNCTION(cuMemcpy3DWithAttributesAsync)
FUNCTION(cuFabricCpyBatchAsync)
FUNCTION(cuGraphAddNode_v3)
FUNCTION(cuGraphNodeSetParams_v2)
FUNCTION(cuLaunchHostFunc_v2)
FUNCTION(cuMulticastBindAddr)
FUNCTION(cuMulticastBindAddr_v2)
FUNCTION(cuLogicalEndpointBindAddr)
FUNCTION(cuStreamBeginCaptureToCig)
FUNCTION(cuStreamEndCaptureToCig)
FUNCTION(cuGraphicsMapResources)
FUNCTION(cuGraphicsResourceSetMapFlags)
FUNCTION(cuImportExternalMemory)
FUNCTION(cuImportExternalSemaphore)

// No CUDA has these.
FUNCTION(cuTeleportAsync)
FUNCTION(cuMemsetD8Async_v2)
FUNCTION(cuStreamQuery_v2)

int cuStreamBeginRecaptureToGraph(void* stream, int mode, void* graph) {
  return cuStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, mode);
}

/// Has arguments in every register and on the stack, and a result that is returned through memory.
Echo cuEchoArguments(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, int64_t f, int64_t g, int64_t h,
                     int64_t i, double j, double k, double l, double m, double n, double o, double p,
                     double q, double r, std::array<double, 2> s) {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  return {{real(a), real(b), real(c), real(d), real(e), real(f), real(g), real(h), real(i), j,
           k,       l,       m,       n,       o,       p,       q,       r,       s[0],    s[1]}};
}

/// The healthy one gives each name's latest version, and the two made-up versions come only with CUDA 14.
int cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t flags, int* result) {
  const auto healthy = reinterpret_cast<int (*)(const char*, void**, int, uint64_t, int*)>(
      symbol_in("libhealthy_driver.so", "cuGetProcAddress_v2"));
  const int status = healthy(name, function, version, flags, result);
  if (version < 14000 &&
      (name == std::string_view("cuMemsetD8Async") || name == std::string_view("cuStreamQuery")))
    *function = symbol_in("libhealthy_driver.so", name);
  return status;
}
}
#pragma GCC visibility pop
