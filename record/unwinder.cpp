#include "record/unwinder.hpp"

#include <dlfcn.h>
#include <unwind.h>
#ifdef __x86_64__
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#endif

#include <array>

#include "common/real_dlsym.hpp"
#include "common/symbol_table.hpp"

namespace vramguard {
namespace {

struct Walk {
  Unwinder::Visit visit;
  uintptr_t frame_pointer = 0;  ///< Of the function that was visited last.
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* frame, void* data) {
  Walk& walk = *static_cast<Walk*>(data);  // NOLINT(misc-const-correctness): aarch64 writes to it.
  const uintptr_t stack_pointer = _Unwind_GetCFA(frame);
#ifdef __x86_64__
  const uintptr_t usual_place = stack_pointer - sizeof(uintptr_t);
#else
  // A function keeps its return address one word above where x29 points, which may be anywhere in its frame.
  const uintptr_t usual_place = walk.frame_pointer + sizeof(uintptr_t);
  walk.frame_pointer = _Unwind_GetGR(frame, 29);
#endif
  return walk.visit(_Unwind_GetIP(frame), stack_pointer, usual_place) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void walk_with_libgcc(Unwinder::Visit visit) {
  Walk walk{visit};
  _Unwind_Backtrace(visit_frame, &walk);
}

}  // namespace

#ifdef __x86_64__

// libunwind.h turns each name into its symbol for this processor.
#define VRAMGUARD_FIND(name) reinterpret_cast<decltype(&(name))>(real_dlsym()(library, VRAMGUARD_QUOTE(name)))

struct Unwinder::Libunwind {
  void* library;
  decltype(&unw_init_local) init = VRAMGUARD_FIND(unw_init_local);
  decltype(&unw_step) step = VRAMGUARD_FIND(unw_step);
  decltype(&unw_get_reg) read = VRAMGUARD_FIND(unw_get_reg);
  decltype(&unw_tdep_getcontext) capture = VRAMGUARD_FIND(unw_tdep_getcontext);
};

Unwinder::Unwinder() {
  if (void* handle = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL)) {
    auto found = std::make_shared<const Libunwind>(handle);
    if (found->step != nullptr) libunwind_ = std::move(found);
  }
  dlerror();  // Any failure is ours, and the program must not find it.
}

void Unwinder::walk(Visit visit) const {
  if (libunwind_ == nullptr) {
    walk_with_libgcc(visit);
    return;
  }
  unw_context_t context;
  unw_cursor_t cursor;
  libunwind_->capture(&context);
  if (libunwind_->init(&cursor, &context) != 0) return;
  unw_word_t address = 0;
  unw_word_t stack_pointer = 0;
  while (libunwind_->step(&cursor) > 0 && libunwind_->read(&cursor, UNW_REG_IP, &address) == 0 &&
         libunwind_->read(&cursor, UNW_REG_SP, &stack_pointer) == 0 &&
         visit(address, stack_pointer, stack_pointer - sizeof(uintptr_t))) {
  }
}

#else

Unwinder::Unwinder() = default;

void Unwinder::walk(Visit visit) const { walk_with_libgcc(visit); }

#endif

std::vector<const Library*> Unwinder::libraries() const {
  std::array<uintptr_t, 48> stack{};  // Nothing may throw inside the walk.
  size_t depth = 0;
  walk([&](uintptr_t address, uintptr_t /*stack_pointer*/, uintptr_t /*usual_place*/) {
    stack[depth++] = address;
    return depth < stack.size();
  });
  std::vector<const Library*> libraries(depth);
  for (size_t i = 0; i < depth; ++i) libraries[i] = &library_of(reinterpret_cast<const void*>(stack[i]));
  return libraries;
}

}  // namespace vramguard
