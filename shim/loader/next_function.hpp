#pragma once

#include <string_view>

namespace vramguard {

/// As `dlsym(RTLD_NEXT, name)`, for a plain function of the C library, but without the loader's lock: it is
/// safe in a signal handler, and while another thread hangs in `dlopen`. Null if no later library has it.
void* next_function(std::string_view name) noexcept;

}  // namespace vramguard
