// Preloaded, it makes a program look like a version of Python that nobody has seen.

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* Py_GetVersion() { return "3.99.0 (main) [GCC]"; }
