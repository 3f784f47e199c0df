#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/function_ref.hpp"
#include "record/libraries.hpp"

namespace vramguard {

/// Walks the calling thread's stack with libunwind on x86-64, and with the compiler's own unwinder elsewhere
/// or where that is not installed. libunwind is opened privately: linked into a preloaded library, its
/// exports would replace the host's exception handling.
class Unwinder {
 public:
  /// Gets a return address, the stack pointer of the function that it returns to, and the place where the
  /// processor's convention keeps that address, which code need not follow. Returns false to stop.
  using Visit = FunctionRef<bool(uintptr_t address, uintptr_t stack_pointer, uintptr_t usual_place)>;

  /// This waits for the dynamic loader's lock, so construct it only where the program is calling the loader
  /// anyway.
  Unwinder();

  /// Innermost frame first.
  void walk(Visit visit) const;

  /// The library of each of the innermost frames.
  std::vector<const Library*> libraries() const;

 private:
  struct Libunwind;
  std::shared_ptr<const Libunwind> libunwind_;
};

}  // namespace vramguard
