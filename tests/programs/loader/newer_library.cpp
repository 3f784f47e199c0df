// A library that is linked directly against a driver function that no CUDA has yet.
#include "tests/programs/loader/check.hpp"

extern "C" int cuTeleportAsync();

EXPORT int teleport() { return cuTeleportAsync(); }
