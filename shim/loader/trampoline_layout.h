/* What trampoline.S and trampoline.hpp must agree on. */
#pragma once

/* NOLINTBEGIN(modernize-macro-to-enum): the assembler reads these too */
#define TRAMPOLINE_COUNT 1024
#define TRAMPOLINE_BYTES 16

#define FRAME_VECTORS 0
#define FRAME_INTEGERS 128
#define FRAME_STACK 192
#define FRAME_RESULT 200
#define FRAME_SECOND_RESULT 208
#define FRAME_RESULT_ADDRESS 216
#define FRAME_BYTES 224
/* NOLINTEND(modernize-macro-to-enum) */
