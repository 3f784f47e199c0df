/* The exported driver functions. Each jumps to its entry point in entry_points.cpp, which therefore sees the
   return address of the real caller. Assembly needs no parameter lists, and is not renamed by the macros of cuda.h. */
#include "shim/loader/asm.h"

#if defined(__x86_64__)
#define JUMP_THROUGH(pointer) jmp *pointer(%rip)
#else
#define JUMP_THROUGH(pointer) adrp x16, pointer; ldr x16, [x16, :lo12:pointer]; br x16
#endif

    .text
    .globl vramguard_exports_begin, vramguard_exports_end
vramguard_exports_begin:
#define HOOK(symbol, type, handler) BEGIN_FUNCTION(symbol); JUMP_THROUGH(vramguard_entry_##symbol); END_FUNCTION(symbol);
#include "shim/hooks/hooks.def"
vramguard_exports_end:

NO_EXECUTABLE_STACK
