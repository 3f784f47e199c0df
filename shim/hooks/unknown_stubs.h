/* What unknown_stubs.S and unknown_functions.cpp must agree on. */
#pragma once

/* NOLINTBEGIN(modernize-macro-to-enum): the assembler reads them */
#define VRAMGUARD_STUB_COUNT 512
#define VRAMGUARD_STUB_BYTES 16
/* NOLINTEND(modernize-macro-to-enum) */
