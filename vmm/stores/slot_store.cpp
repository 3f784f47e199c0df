#include "vmm/stores/slot_store.hpp"

#include <utility>

#include "common/format.hpp"
#include "vmm/engine/status.hpp"

namespace vramguard::vmm {

Status SlotStore::open(size_t page_size, std::vector<size_t>& pages) {
  page_size_ = page_size;
  std::optional<std::string> found;
  VRAMGUARD_TRY(medium_->open(page_size, found));
  if (!found) return flush();  // From now on it is known for a store, and of this page size.
  if (const Status status = decode_index(*found, page_size, index_); status.failed()) {
    return {status.code, medium_->name() + " " + status.message};
  }
  std::set<uint64_t> used;
  for (const auto& [page, stored] : index_) {
    pages.push_back(page);
    used.insert(stored.slot);
  }
  for (const uint64_t slot : used) {
    while (slots_ < slot) free_.insert(free_.end(), slots_++);
    ++slots_;
  }
  return {};
}

void SlotStore::retire(size_t page) {
  const auto entry = index_.extract(page);
  if (entry.empty()) return;
  const uint64_t slot = entry.mapped().slot;
  if (unflushed_.erase(slot) > 0) {
    free_.insert(slot);
  } else {
    retired_.push_back(slot);
  }
}

Status SlotStore::put(size_t page, const void* data) {
  const Checksum checksum = checksum_of(data, page_size_, page);
  std::unique_lock lock(mutex_);
  if (const auto old = index_.find(page);
      old != index_.end() && old->second.checksum == checksum && !suspect_.contains(page))
    return {};
  const uint64_t slot = take_slot();
  lock.unlock();
  Status status = medium_->write(slot, data);
  lock.lock();
  if (status.failed()) {
    free_.insert(slot);
    return status;
  }
  retire(page);
  index_[page] = {slot, checksum};
  unflushed_.insert(slot);
  suspect_.erase(page);
  return {};
}

Status SlotStore::get(size_t page, void* data) {
  std::unique_lock lock(mutex_);
  const auto found = index_.find(page);
  if (found == index_.end())
    return {CUDA_ERROR_NOT_FOUND, formatted("{} has no page {}", medium_->name(), page)};
  const StoredPage stored = found->second;
  lock.unlock();
  return read_checked(page, stored, data);
}

Status SlotStore::read_checked(size_t page, const StoredPage& stored, void* data) {
  if (const Status status = medium_->read(stored.slot, data); status.failed()) {
    return {status.code, formatted("page {}: {}", page, status.message)};
  }
  if (checksum_of(data, page_size_, page) == stored.checksum) return {};
  return {CUDA_ERROR_ILLEGAL_STATE,
          formatted("page {} in {} is damaged; discardRange gives it up", page, medium_->name())};
}

Status SlotStore::erase(size_t page) {
  const std::scoped_lock lock(mutex_);
  retire(page);
  return {};
}

// The kernel forgets what it has failed to write, and then has nothing to complain of at the next sync.
Status SlotStore::write_again(const Index& index, const std::set<size_t>& suspects) {
  std::vector<char> data(suspects.empty() ? 0 : page_size_);
  for (const size_t page : suspects) {
    const auto found = index.find(page);
    if (found == index.end()) continue;
    VRAMGUARD_TRY(read_checked(page, found->second, data.data()));
    VRAMGUARD_TRY(medium_->write(found->second.slot, data.data()));
  }
  return {};
}

Status SlotStore::flush() {
  const std::scoped_lock one_at_a_time(flushing_);
  std::unique_lock lock(mutex_);
  const Index index = index_;
  const size_t retired = retired_.size();
  // Even a commit that fails may have taken effect.
  const std::set<uint64_t> fresh = std::exchange(unflushed_, {});
  const std::set<size_t> suspects = suspect_;
  lock.unlock();
  Status status = write_again(index, suspects);
  if (!status.failed()) status = medium_->commit(encode_index(index, page_size_));
  lock.lock();
  if (status.failed()) {
    for (const auto& [page, stored] : index) {
      if (fresh.contains(stored.slot)) suspect_.insert(page);
    }
  } else {
    suspect_.clear();
    const auto end = retired_.begin() + static_cast<ptrdiff_t>(retired);
    free_.insert(retired_.begin(), end);
    retired_.erase(retired_.begin(), end);
  }
  return status;
}

}  // namespace vramguard::vmm
