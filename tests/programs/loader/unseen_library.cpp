// Stands in for a library that works past the hooks. Like cuFile, it looks the driver up at its first use.
#include "tests/programs/loader/check.hpp"

EXPORT int cuvidCreateDecoder() { return 0; }
EXPORT int optixQueryFunctionTable() { return 0; }

EXPORT bool start_working() {
  // The result passes through a variable, since a tail call would hide the caller.
  void* volatile found = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuGetProcAddress_v2");
  return found != nullptr;
}
