// A library that is linked against the video decoder.
#include "tests/programs/loader/check.hpp"

extern "C" int cuvidCreateDecoder();

EXPORT int start_working() { return cuvidCreateDecoder(); }
