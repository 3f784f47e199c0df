/* The exported dlsym. The real one finds its caller by return address, which decides what RTLD_NEXT and
   RTLD_DEFAULT mean, so every lookup that is not ours reaches it by a jump and never by a call.

   vramguard_answer_dlsym(handle, name, caller) returns two words: a result, and the address to jump to
   instead of returning that result. */
#include "shim/loader/asm.h"

    .text
BEGIN_FUNCTION(dlsym)
#if defined(__x86_64__)
    mov (%rsp), %rdx
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, 0(%rsp)
    mov %rsi, 8(%rsp)
    call vramguard_answer_dlsym
    mov 0(%rsp), %rdi
    mov 8(%rsp), %rsi
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    test %rdx, %rdx
    jz 1f
    jmp *%rdx
1:  ret
#else
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
    stp x0, x1, [sp, #16]
    mov x2, x30
    bl vramguard_answer_dlsym
    mov x16, x1
    cbz x16, 1f
    ldp x0, x1, [sp, #16]
1:  ldp x29, x30, [sp], #32
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    cbz x16, 2f
    br x16
2:  ret
#endif
END_FUNCTION(dlsym)

NO_EXECUTABLE_STACK
