// What a site is called, in the words of whoever wrote the program. The shim's report and the command's views
// share these.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "record/frame.hpp"
#include "record/kind.hpp"

namespace vramguard {

inline constexpr std::string_view kPyTorch = "PyTorch";
inline constexpr std::string_view kJax = "JAX";
inline constexpr std::string_view kCuPy = "CuPy";

/// The library of PyTorch's caching allocator.
inline constexpr std::string_view kPyTorchAllocator = "libc10_cuda.so";

/// Whether such memory is part of PyTorch's cache. With expandable segments that is made of VMM. On the
/// driver's pools, PyTorch keeps none.
inline bool is_pytorch_cache(std::string_view library, Kind kind) {
  return (kind == Kind::plain || kind == Kind::vmm) && library == kPyTorchAllocator;
}

/// Whether the frame only carries a call from Python to C: libffi, ctypes, cffi or the interpreter.
bool is_glue(const Frame& frame);

/// Who holds what `library` allocates on this stack: a framework ("PyTorch", "Warp"), an installed package,
/// the script that called the driver itself, or else the library.
std::string holder_of(std::string_view library, std::span<const Frame> stack);

/// The innermost line of Python that the user wrote, or failing that the one nearest to it. Null without
/// Python.
const Frame* users_frame(std::span<const Frame> stack);

/// The innermost line of the library that the user's line called: `newton/_src/sim/builder.py:90 in
/// finalize`. A library that is built on a framework goes before the framework. Empty if there is none.
std::string library_line(std::span<const Frame> stack);

/// What to show in place of the user's line for a site on a framework's own thread. Empty if `holder` is not
/// a framework.
std::string describe_thread(std::string_view holder, ThreadRole role);

/// The warning that the frames of `python`, such as "Python 3.14.0 (free-threaded)", cannot be read, and what
/// that means for sites.
std::string describe_unread_python(std::string_view python);

}  // namespace vramguard
