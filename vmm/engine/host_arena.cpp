#include "vmm/engine/host_arena.hpp"

namespace vramguard::vmm {

constexpr size_t kLargestBlock = 128 * kMiB;

std::optional<HostSlot> HostArena::take() {
  const std::scoped_lock lock(mutex_);
  if (free_.empty()) return std::nullopt;
  const CUdeviceptr address = free_.extract(free_.begin()).value();
  return HostSlot{address, std::prev(blocks_.upper_bound(address))->second.get()};
}

void HostArena::give_back(const HostSlot& slot) {
  const std::scoped_lock lock(mutex_);
  if (slot.address != 0) free_.insert(slot.address);
}

Status HostArena::make_block(size_t slots, HostUse use, std::unique_ptr<HostBlock>& block) const {
  for (; block == nullptr; slots /= 2) {
    auto share = budget_.take(slots * shape_.slot_bytes, use);
    if (!share && slots == 1) return {CUDA_ERROR_OUT_OF_MEMORY, share.error().message};
    if (share) block = std::make_unique<HostBlock>(driver_, std::move(*share));
  }
  if (!shape_.is_mappable && block->register_own_memory()) return {};
  if (!block->take_from_driver(shape_.device))
    return {CUDA_ERROR_OUT_OF_MEMORY,
            "the driver cannot pin " + format_size(block->bytes()) + " of host memory"};
  if (shape_.is_mappable && block->mapped()->is_pinned())
    return {CUDA_ERROR_NOT_SUPPORTED, "the driver gives no host-located virtual memory here"};
  return {};
}

Status HostArena::grow(size_t slots, HostUse use) {
  {
    const std::scoped_lock lock(mutex_);
    const size_t largest = shape_.is_mappable ? 1 : std::max<size_t>(kLargestBlock / shape_.slot_bytes, 1);
    slots = std::min({std::max({slots, slots_ / 2, size_t{1}}), largest, shape_.most_slots - slots_});
    if (slots == 0)
      return {CUDA_ERROR_OUT_OF_MEMORY,
              "host memory is at max_host_bytes, " + format_size(slots_ * shape_.slot_bytes)};
    slots_ += slots;
  }
  std::unique_ptr<HostBlock> block;
  Status status = make_block(slots, use, block);
  const std::scoped_lock lock(mutex_);
  slots_ -= slots;
  if (status.failed()) return status;
  slots_ += block->bytes() / shape_.slot_bytes;
  for (size_t offset = 0; offset < block->bytes(); offset += shape_.slot_bytes)
    free_.insert(block->address() + offset);
  const CUdeviceptr address = block->address();
  blocks_[address] = std::move(block);
  return {};
}

void HostArena::trim() {
  std::vector<std::unique_ptr<HostBlock>> unused;  // Released after the lock.
  const std::scoped_lock lock(mutex_);
  for (auto block = blocks_.begin(); block != blocks_.end();) {
    const auto first = free_.lower_bound(block->first);
    const auto end = free_.lower_bound(block->first + block->second->bytes());
    const auto count = static_cast<size_t>(std::distance(first, end));
    if (count * shape_.slot_bytes < block->second->bytes()) {
      ++block;
      continue;
    }
    free_.erase(first, end);
    slots_ -= count;
    ++blocks_released_;
    unused.push_back(std::move(block->second));
    block = blocks_.erase(block);
  }
}

size_t HostArena::free_slots() const {
  const std::scoped_lock lock(mutex_);
  return free_.size();
}

size_t HostArena::slots() const {
  const std::scoped_lock lock(mutex_);
  return slots_;
}

}  // namespace vramguard::vmm
