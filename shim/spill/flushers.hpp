#pragma once

#include "record/unwinder.hpp"

namespace vramguard::spill {

/// Whether the allocation under way on this thread comes from an allocator that answers a refusal by flushing
/// its cache and asking again: PyTorch's, or CuPy's pool. Any other caller must not be refused.
bool caller_would_flush_and_retry(const Unwinder& unwinder);

}  // namespace vramguard::spill
