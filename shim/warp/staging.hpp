#pragma once

#include <span>
#include <vector>

#include "shim/loader/import_slots.hpp"

namespace vramguard::warp {

/// Tracks the host memory that a native has allocated since it began to run dry.
///
/// Leaving the native at a read skips the destructors of the buffers that it was about to read into, so those
/// are freed here. Nothing else may be: Warp's maps and its CUDA runtime keep what they allocate.
class Staging {
 public:
  void note_allocated(void* block, size_t bytes) noexcept;
  void note_freed(void* block) noexcept;

  /// Frees `target` if it is a whole block of this size, with the blocks of that size that were taken right
  /// after.
  void free_for_read(const void* target, size_t bytes);

 private:
  struct Block {
    void* address;
    size_t bytes;
  };
  std::vector<Block> blocks_;
};

/// Shows a Warp's `malloc` and `free` to the native that is running dry on the calling thread, if one is.
void watch_staging_buffers(std::span<const ImportSlot> slots);

}  // namespace vramguard::warp
