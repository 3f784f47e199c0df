// What every function of the C API shares.
#pragma once

#pragma GCC visibility push(default)
#include "shim/api/vramguard.h"
#pragma GCC visibility pop

#include <algorithm>
#include <cstring>
#include <exception>
#include <type_traits>

namespace vramguard {

/// Returns what `body` returns, or `fallback` if it throws: no exception may reach a C caller.
template <class Body>
auto catch_or(std::invoke_result_t<Body> fallback, Body body) noexcept {
  try {
    return body();
  } catch (const std::exception&) {
    return fallback;
  }
}

/// Copies a result into the caller's struct, which may be smaller or larger if it is of another release.
template <class Struct>
void copy_struct_out(const Struct& whole, Struct* output, size_t size) {
  std::memset(output, 0, size);
  std::memcpy(output, &whole, std::min(size, sizeof whole));
}

}  // namespace vramguard
