#pragma once

#include <mutex>
#include <set>

#include "vmm/stores/index.hpp"
#include "vmm/stores/medium.hpp"

namespace vramguard::vmm {

/// Checksummed pages on a medium. A page is never written over: it goes to a free slot, and its old one is
/// used again only once no index on the medium can name it. So after a crash the store is exactly as its
/// latest flush left it.
class SlotStore final : public PageStore {
 public:
  explicit SlotStore(std::unique_ptr<Medium> medium) : medium_(std::move(medium)) {}

  Status open(size_t page_size, std::vector<size_t>& pages) override;
  Status put(size_t page, const void* data) override;
  Status get(size_t page, void* data) override;
  Status erase(size_t page) override;
  Status flush() override;

 private:
  uint64_t take_slot() { return free_.empty() ? slots_++ : free_.extract(free_.begin()).value(); }

  void retire(size_t page);
  Status read_checked(size_t page, const StoredPage& stored, void* data);
  Status write_again(const Index& index, const std::set<size_t>& suspects);

  const std::unique_ptr<Medium> medium_;
  size_t page_size_ = 0;

  std::mutex flushing_;
  std::mutex mutex_;  // Guards the rest.
  Index index_;
  std::set<uint64_t> unflushed_;  // Slots that no flush has seen.
  std::set<size_t> suspect_;      // Pages that were part of a flush that failed.
  std::vector<uint64_t> retired_;
  std::set<uint64_t> free_;
  uint64_t slots_ = 0;
};

}  // namespace vramguard::vmm
