#pragma once

#include <cuda.h>

#include <optional>

#include "shim/accounts/side_table.hpp"

namespace vramguard {

/// A wish for memory.
struct Request {
  size_t bytes = 0;
  Kind kind = Kind::plain;
  Place place = Place::device;
  CUstream stream =
      nullptr;  ///< Null unless it is stream-ordered: the default streams go by their own names.
  CUmemoryPool pool = nullptr;          ///< Only when the program named one.
  std::optional<CUdevice> device = {};  ///< Where it is not the stream's or the current context's.
  Caller caller = {};
  const Library* library = nullptr;  ///< Null leaves it to the stack.
  bool substitutable = false;        ///< Any memory that the device can reach would do.
  bool is_movable = false;           ///< Spill may serve it, as it may one that is substitutable.
  const FunctionRef<CUresult()>* on_host = nullptr;  ///< Makes the same VMM memory on the host.
  const void* registers = nullptr;  ///< The program's own memory, where that is what it pins.
};

}  // namespace vramguard
