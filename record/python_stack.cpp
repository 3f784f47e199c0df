#include "record/python_stack.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/hash.hpp"
#include "common/real_dlsym.hpp"

namespace vramguard {

/// Offsets in bytes, from CPython's own headers. kNone marks what a version does not have.
struct PythonStack::Layout {
  std::string_view version;
  int thread_to_c_frame, to_frame;       // From the thread's state, or from its _PyCFrame.
  int previous, code, instruction;       // In a frame.
  int owner, first_foreign_owner;        // Frames of such owners are the interpreter's own, and run no code.
  int bytecode, file, name, first_line;  // In a code object.
};

namespace {

constexpr int kNone = -1;
constexpr int kTypeOfObject = 8;
constexpr size_t kMostPythonFrames = 128;

constexpr std::array<PythonStack::Layout, 6> kLayouts{{
    {"3.10.", kNone, 24, 24, 32, 96, kNone, 0, kNone, 104, 112, 40},
    {"3.11.", 56, 8, 48, 32, 56, kNone, 0, 184, 112, 120, 72},
    {"3.12.", 56, 0, 8, 0, 56, 70, 3, 192, 112, 120, 68},
    {"3.13.", kNone, 72, 8, 0, 56, 70, 3, 200, 112, 120, 68},
    {"3.14.", kNone, 72, 8, 0, 56, 74, 3, 208, 112, 120, 68},
    {"3.15.", kNone, 72, 8, 0, 56, 74, 3, 208, 112, 120, 68},
}};

const PythonStack::Layout* layout_of(std::string_view version) {
  const auto* known =
      std::ranges::find_if(kLayouts, [&](const auto& one) { return version.starts_with(one.version); });
  return known != kLayouts.end() ? known : nullptr;
}

template <class T = const void*>
T field(const void* object, int offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(object) + offset, sizeof(T));
  return value;
}

void append_utf8(std::string& text, uint32_t letter) {
  if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) {  // The latter stand for a path's raw bytes.
    text += static_cast<char>(letter);
    return;
  }
  const int tail = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xff80 >> tail) | (letter >> (6 * tail)));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((letter >> (6 * i)) & 0x3f));
}

}  // namespace

PythonStack::PythonStack() {
  const auto bind = []<class Pointer>(Pointer& pointer, const char* name) {
    pointer = reinterpret_cast<Pointer>(real_dlsym()(RTLD_DEFAULT, name));
    return pointer != nullptr;
  };
  const char* (*version_of)() = nullptr;
  if (bind(version_of, "Py_GetVersion")) {
    const std::string_view version = version_of();
    const void* mark = nullptr;  // Free-threaded and reference-tracing builds have larger objects.
    const std::string_view build = bind(mark, "_Py_DecRefShared")            ? " (free-threaded)"
                                   : bind(mark, "PyModule_Create2TraceRefs") ? " (reference-tracing)"
                                                                             : "";
    if (build.empty() && bind(code_type_, "PyCode_Type") && bind(string_type_, "PyUnicode_Type") &&
        bind(is_initialized_, "Py_IsInitialized") && bind(this_thread_, "PyGILState_GetThisThreadState") &&
        bind(line_at_, "PyCode_Addr2Line") && bind(length_of_, "PyUnicode_GetLength") &&
        bind(letter_at_, "PyUnicode_ReadChar")) {
      layout_ = layout_of(version);
      interpreter_ = &library_of(reinterpret_cast<const void*>(line_at_));
    }
    if (layout_ == nullptr)
      unread_.append("Python ").append(version.substr(0, version.find(' '))).append(build);
  }
  dlerror();  // Any failure is ours, and the program must not find it.
}

bool PythonStack::knows(std::string_view version) { return layout_of(version) != nullptr; }

template <class Visit>
void PythonStack::walk(Visit visit) const {
  const void* thread = layout_ != nullptr && is_initialized_() != 0 ? this_thread_() : nullptr;
  if (thread == nullptr) return;
  const Layout& at = *layout_;
  const void* holder = at.thread_to_c_frame == kNone ? thread : field(thread, at.thread_to_c_frame);
  const void* frame = holder != nullptr ? field(holder, at.to_frame) : nullptr;
  for (size_t count = 0; frame != nullptr && count < kMostPythonFrames;
       frame = field(frame, at.previous), ++count) {
    if (at.owner != kNone && field<int8_t>(frame, at.owner) >= at.first_foreign_owner) continue;
    // Since 3.14 the lowest bits of a reference are flags.
    const uintptr_t address = field<uintptr_t>(frame, at.code) & ~uintptr_t{3};
    const auto* code = reinterpret_cast<const void*>(address);
    if (code == nullptr || field(code, kTypeOfObject) != code_type_) continue;
    // Since 3.13 a warm constructor runs under an extra frame, with `__init__` for both its name and its
    // file.
    if (field(code, at.file) == field(code, at.name)) continue;
    visit(code, at.bytecode == kNone
                    ? 2 * field<int>(frame, at.instruction)
                    : static_cast<int>(field<uintptr_t>(frame, at.instruction) - address) - at.bytecode);
  }
}

uint64_t PythonStack::fingerprint() const {
  uint64_t hash = 0;
  walk([&](const void* code, int offset) {
    // A freed code object's address is used again, so more than the address goes in.
    const uint64_t line = field<uint32_t>(code, layout_->first_line);
    hash = mix(hash, reinterpret_cast<uintptr_t>(code) ^ (line << 44));
    hash = mix(hash, field<uintptr_t>(code, layout_->file) ^ (static_cast<uint64_t>(offset) << 44));
  });
  return hash;
}

// PyUnicode_AsUTF8 may allocate, which needs the GIL.
std::string PythonStack::text_of(const void* string) const {
  if (string == nullptr || field(string, kTypeOfObject) != string_type_) return "?";
  std::string text;
  for (ssize_t i = 0, length = length_of_(string); i < length; ++i) append_utf8(text, letter_at_(string, i));
  return text.empty() ? "?" : text;
}

void PythonStack::append_to(std::vector<Frame>& stack) const {
  walk([&](const void* code, int offset) {
    stack.push_back({text_of(field(code, layout_->file)), text_of(field(code, layout_->name)),
                     static_cast<uint64_t>(std::max(0, line_at_(code, offset)))});
  });
}

}  // namespace vramguard
