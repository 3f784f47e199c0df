#pragma once

/// The shim calls this before a process's first allocation. It is null unless a sweep has preloaded the
/// library that defines it.
extern "C" [[gnu::weak, gnu::visibility("default")]] void vramguard_sweep_first_allocation() noexcept;
