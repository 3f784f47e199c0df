#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "record/frame.hpp"
#include "record/libraries.hpp"

namespace vramguard {

/// Reads the calling thread's Python frames without the GIL, which an allocation must never wait for. That is
/// safe because a thread's frames stand still while it is in C, and they keep their code objects alive.
///
/// It knows the layout of CPython 3.10 to 3.15. On any other, and on free-threaded builds, it finds no
/// frames.
class PythonStack {
 public:
  /// This calls the dynamic loader, so construct it only where the program is calling the loader anyway.
  PythonStack();

  /// Whether the frames of the usual build of this CPython can be read. `version` is the start of
  /// `sys.version`.
  static bool knows(std::string_view version);

  /// The process's Python if its frames cannot be read: `Python 3.14.0 (free-threaded)`. Empty otherwise.
  const std::string& unread() const { return unread_; }

  /// The library that holds the interpreter. Null if there is none, or if its frames cannot be read.
  const Library* interpreter() const { return layout_ != nullptr ? interpreter_ : nullptr; }

  /// A hash of the calling thread's Python stack, which takes a few nanoseconds a frame.
  uint64_t fingerprint() const;

  /// Appends the calling thread's Python frames, innermost first.
  void append_to(std::vector<Frame>& stack) const;

  struct Layout;

 private:
  template <class Visit>
  void walk(Visit visit) const;
  std::string text_of(const void* string) const;

  const Layout* layout_ = nullptr;
  std::string unread_;
  const Library* interpreter_ = nullptr;
  const void* code_type_ = nullptr;
  const void* string_type_ = nullptr;
  int (*is_initialized_)() = nullptr;
  const void* (*this_thread_)() = nullptr;
  int (*line_at_)(const void* code, int offset) = nullptr;
  ssize_t (*length_of_)(const void* string) = nullptr;
  uint32_t (*letter_at_)(const void* string, ssize_t index) = nullptr;
};

}  // namespace vramguard
