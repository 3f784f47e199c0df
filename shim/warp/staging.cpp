#include "shim/warp/staging.hpp"

#include <algorithm>
#include <cstdlib>

#include "shim/warp/guarded_call.hpp"

namespace vramguard::warp {
namespace {

// NOLINTBEGIN(cppcoreguidelines-no-malloc): these stand in for the real ones
[[gnu::hot]] void* watched_malloc(size_t bytes) noexcept {
  void* block = std::malloc(bytes);
  if (GuardedCall* call = GuardedCall::running(); call != nullptr && call->is_dry)
    call->staging.note_allocated(block, bytes);
  return block;
}

[[gnu::hot]] void watched_free(void* block) noexcept {
  if (GuardedCall* call = GuardedCall::running(); call != nullptr && call->is_dry)
    call->staging.note_freed(block);
  std::free(block);
}

}  // namespace

void Staging::note_allocated(void* block, size_t bytes) noexcept {
  ignore_exceptions([&] { blocks_.push_back({block, bytes}); });  // At worst the block leaks.
}

void Staging::note_freed(void* block) noexcept {
  std::erase_if(blocks_, [&](const Block& one) { return one.address == block; });
}

void Staging::free_for_read(const void* target, size_t bytes) {
  auto block = std::ranges::find(blocks_, target, &Block::address);
  for (; block != blocks_.end() && block->bytes == bytes; ++block) std::free(block->address);
  blocks_.clear();
}
// NOLINTEND(cppcoreguidelines-no-malloc)

void watch_staging_buffers(std::span<const ImportSlot> slots) {
  const auto allocates = std::ranges::find(slots, "malloc", &ImportSlot::name);
  const auto frees = std::ranges::find(slots, "free", &ImportSlot::name);
  if (allocates != slots.end() && frees != slots.end() &&
      frees->redirect(reinterpret_cast<void*>(&watched_free)))
    allocates->redirect(reinterpret_cast<void*>(&watched_malloc));
}

}  // namespace vramguard::warp
