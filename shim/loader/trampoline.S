/* See trampoline.hpp. */
#include "shim/loader/asm.h"
#include "shim/loader/trampoline_layout.h"

    .section .text.hot, "ax", %progbits
    .globl vramguard_trampolines
    .type vramguard_trampolines, %function
    .balign TRAMPOLINE_BYTES
vramguard_trampolines:
    .cfi_startproc
    .set index, 0
    .rept TRAMPOLINE_COUNT
    LANDING_PAD
#if defined(__x86_64__)
    mov $index, %r11d
    jmp .Lcatch_call
#else
    mov w9, #index
    b .Lcatch_call
#endif
    .balign TRAMPOLINE_BYTES
    .set index, index + 1
    .endr

#if defined(__x86_64__)

.Lcatch_call:
    sub $(FRAME_BYTES + 8), %rsp
    .cfi_adjust_cfa_offset (FRAME_BYTES + 8)
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\n, (FRAME_VECTORS + 16 * \n)(%rsp)
    .endr
    mov %rdi, (FRAME_INTEGERS + 0)(%rsp)
    mov %rsi, (FRAME_INTEGERS + 8)(%rsp)
    mov %rdx, (FRAME_INTEGERS + 16)(%rsp)
    mov %rcx, (FRAME_INTEGERS + 24)(%rsp)
    mov %r8, (FRAME_INTEGERS + 32)(%rsp)
    mov %r9, (FRAME_INTEGERS + 40)(%rsp)
    lea (FRAME_BYTES + 16)(%rsp), %rax
    mov %rax, FRAME_STACK(%rsp)
    movq $0, FRAME_RESULT(%rsp)
    mov %rsp, %rdi
    mov %r11d, %esi
    call vramguard_dispatch_call
    mov FRAME_RESULT(%rsp), %rax
    mov FRAME_SECOND_RESULT(%rsp), %rdx
    movups FRAME_VECTORS(%rsp), %xmm0
    movups (FRAME_VECTORS + 16)(%rsp), %xmm1
    add $(FRAME_BYTES + 8), %rsp
    .cfi_adjust_cfa_offset -(FRAME_BYTES + 8)
    ret
END_FUNCTION(vramguard_trampolines)

BEGIN_FUNCTION(vramguard_forward_call)
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    push %rbx
    .cfi_offset %rbx, -24
    sub $8, %rsp
    sub %rdx, %rsp
    mov %rdi, %rbx
    mov %rsi, %r11
    mov FRAME_STACK(%rbx), %rax
    jmp 2f
1:  movups (%rax, %rdx), %xmm0
    movups %xmm0, (%rsp, %rdx)
2:  sub $16, %rdx
    jae 1b
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups (FRAME_VECTORS + 16 * \n)(%rbx), %xmm\n
    .endr
    mov (FRAME_INTEGERS + 0)(%rbx), %rdi
    mov (FRAME_INTEGERS + 8)(%rbx), %rsi
    mov (FRAME_INTEGERS + 16)(%rbx), %rdx
    mov (FRAME_INTEGERS + 24)(%rbx), %rcx
    mov (FRAME_INTEGERS + 32)(%rbx), %r8
    mov (FRAME_INTEGERS + 40)(%rbx), %r9
    call *%r11
    mov %rax, FRAME_RESULT(%rbx)
    mov %rdx, FRAME_SECOND_RESULT(%rbx)
    movups %xmm0, FRAME_VECTORS(%rbx)
    movups %xmm1, (FRAME_VECTORS + 16)(%rbx)
    mov -8(%rbp), %rbx
    .cfi_restore %rbx
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    ret
END_FUNCTION(vramguard_forward_call)

#else

#define FRAME 16 /* Above the saved frame pointer and return address. */

.Lcatch_call:
    stp x29, x30, [sp, #-(FRAME + FRAME_BYTES)]!
    .cfi_def_cfa_offset (FRAME + FRAME_BYTES)
    .cfi_offset x29, -(FRAME + FRAME_BYTES)
    .cfi_offset x30, -(FRAME + FRAME_BYTES - 8)
    mov x29, sp
    stp q0, q1, [sp, #(FRAME + FRAME_VECTORS + 0)]
    stp q2, q3, [sp, #(FRAME + FRAME_VECTORS + 32)]
    stp q4, q5, [sp, #(FRAME + FRAME_VECTORS + 64)]
    stp q6, q7, [sp, #(FRAME + FRAME_VECTORS + 96)]
    stp x0, x1, [sp, #(FRAME + FRAME_INTEGERS + 0)]
    stp x2, x3, [sp, #(FRAME + FRAME_INTEGERS + 16)]
    stp x4, x5, [sp, #(FRAME + FRAME_INTEGERS + 32)]
    stp x6, x7, [sp, #(FRAME + FRAME_INTEGERS + 48)]
    add x10, sp, #(FRAME + FRAME_BYTES)
    stp x10, xzr, [sp, #(FRAME + FRAME_STACK)]
    str x8, [sp, #(FRAME + FRAME_RESULT_ADDRESS)]
    add x0, sp, #FRAME
    mov w1, w9
    bl vramguard_dispatch_call
    ldp x0, x1, [sp, #(FRAME + FRAME_RESULT)]
    ldp q0, q1, [sp, #(FRAME + FRAME_VECTORS + 0)]
    ldp q2, q3, [sp, #(FRAME + FRAME_VECTORS + 32)]
    ldp x29, x30, [sp], #(FRAME + FRAME_BYTES)
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    ret
END_FUNCTION(vramguard_trampolines)

BEGIN_FUNCTION(vramguard_forward_call)
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
    .cfi_def_cfa_register x29
    str x0, [x29, #16]
    sub sp, sp, x2
    mov x9, x0
    mov x16, x1
    ldr x10, [x9, #FRAME_STACK]
    b 2f
1:  ldr q0, [x10, x2]
    str q0, [sp, x2]
2:  subs x2, x2, #16
    b.hs 1b
    ldr x8, [x9, #FRAME_RESULT_ADDRESS]
    ldp q0, q1, [x9, #(FRAME_VECTORS + 0)]
    ldp q2, q3, [x9, #(FRAME_VECTORS + 32)]
    ldp q4, q5, [x9, #(FRAME_VECTORS + 64)]
    ldp q6, q7, [x9, #(FRAME_VECTORS + 96)]
    ldp x0, x1, [x9, #(FRAME_INTEGERS + 0)]
    ldp x2, x3, [x9, #(FRAME_INTEGERS + 16)]
    ldp x4, x5, [x9, #(FRAME_INTEGERS + 32)]
    ldp x6, x7, [x9, #(FRAME_INTEGERS + 48)]
    blr x16
    ldr x9, [x29, #16]
    stp x0, x1, [x9, #FRAME_RESULT]
    stp q0, q1, [x9, #(FRAME_VECTORS + 0)]
    stp q2, q3, [x9, #(FRAME_VECTORS + 32)]
    mov sp, x29
    ldp x29, x30, [sp], #32
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    ret
END_FUNCTION(vramguard_forward_call)

#endif

NO_EXECUTABLE_STACK
