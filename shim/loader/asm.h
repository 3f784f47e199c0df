/* Macros shared by the assembly files. */
#pragma once

/* clang-format off */
#if defined(__x86_64__)
#define LANDING_PAD endbr64
#elif defined(__aarch64__)
#define LANDING_PAD hint 34 /* bti c */
#else
#error "vramguard runs on x86-64 and aarch64"
#endif

#define BEGIN_FUNCTION(name) .globl name; .type name, %function; .balign 16; name: .cfi_startproc; LANDING_PAD
#define END_FUNCTION(name) .cfi_endproc; .size name, . - name

/* Without this note, loading the library would make the host's stack executable. */
#define NO_EXECUTABLE_STACK .section .note.GNU-stack, "", %progbits
/* clang-format on */
