#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace vramguard {

/// One frame of a stack: a line of Python, or a return address in a library.
struct Frame {
  std::string file;       ///< Empty for generated machine code.
  std::string function;   ///< Empty for machine code, which only the command symbolises.
  uint64_t position = 0;  ///< The line, or the offset from the library's load address.

  bool is_python() const { return !function.empty(); }

  /// `train.py:42 in step`, or `warp.so+0x1a2b`.
  std::string describe() const;
};

/// A hash of the stack that is the same in every run of the program, wherever it is installed or loaded.
/// Never zero.
uint64_t site_id(std::span<const Frame> stack);

}  // namespace vramguard
