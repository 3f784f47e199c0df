/* The stubs that stand in for driver functions of unknown signature. Each passes its own number to
   vramguard_before_unknown_call, and jumps to the address that comes back. Every argument register and the stack are
   then as the caller left them, and the function returns straight to the caller. */
#include "shim/hooks/unknown_stubs.h"
#include "shim/loader/asm.h"

    .text
    .globl vramguard_unknown_stubs
    .hidden vramguard_unknown_stubs, enter_unknown_function
    .balign VRAMGUARD_STUB_BYTES
vramguard_unknown_stubs:
    .cfi_startproc
    .set .Lnumber, 0
    .rept VRAMGUARD_STUB_COUNT
    LANDING_PAD
#if defined(__x86_64__)
    mov $.Lnumber, %r11d
    jmp enter_unknown_function
#else
    mov x17, .Lnumber
    b enter_unknown_function
#endif
    .balign VRAMGUARD_STUB_BYTES
    .set .Lnumber, .Lnumber + 1
    .endr
    .cfi_endproc

BEGIN_FUNCTION(enter_unknown_function)
#if defined(__x86_64__)
    sub $184, %rsp
    .cfi_adjust_cfa_offset 184
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movaps %xmm\n, 16 * \n(%rsp)
    .endr
    mov %rdi, 128(%rsp)
    mov %rsi, 136(%rsp)
    mov %rdx, 144(%rsp)
    mov %rcx, 152(%rsp)
    mov %r8, 160(%rsp)
    mov %r9, 168(%rsp)
    mov %rax, 176(%rsp)
    mov %r11, %rdi
    call vramguard_before_unknown_call
    mov %rax, %r11
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movaps 16 * \n(%rsp), %xmm\n
    .endr
    mov 128(%rsp), %rdi
    mov 136(%rsp), %rsi
    mov 144(%rsp), %rdx
    mov 152(%rsp), %rcx
    mov 160(%rsp), %r8
    mov 168(%rsp), %r9
    mov 176(%rsp), %rax
    add $184, %rsp
    .cfi_adjust_cfa_offset -184
    jmp *%r11
#else
    stp x29, x30, [sp, #-224]!
    .cfi_def_cfa_offset 224
    .cfi_offset x29, -224
    .cfi_offset x30, -216
    mov x29, sp
    stp x0, x1, [sp, #16]
    stp x2, x3, [sp, #32]
    stp x4, x5, [sp, #48]
    stp x6, x7, [sp, #64]
    str x8, [sp, #80]
    stp q0, q1, [sp, #96]
    stp q2, q3, [sp, #128]
    stp q4, q5, [sp, #160]
    stp q6, q7, [sp, #192]
    mov x0, x17
    bl vramguard_before_unknown_call
    mov x16, x0
    ldp x0, x1, [sp, #16]
    ldp x2, x3, [sp, #32]
    ldp x4, x5, [sp, #48]
    ldp x6, x7, [sp, #64]
    ldr x8, [sp, #80]
    ldp q0, q1, [sp, #96]
    ldp q2, q3, [sp, #128]
    ldp q4, q5, [sp, #160]
    ldp q6, q7, [sp, #192]
    ldp x29, x30, [sp], #224
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    br x16
#endif
END_FUNCTION(enter_unknown_function)

NO_EXECUTABLE_STACK
