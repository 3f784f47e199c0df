#include "shim/accounts/quarantine.hpp"

namespace vramguard {

void Quarantine::add(Mark mark) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(marks_, [&](const Mark& earlier) { return earlier.address == mark.address; });
  if (mark.is_sought_in_arrays()) without_ids_.clear();
  mark.serial = ++serial_;
  marks_.push_back(std::move(mark));
  any_.store(true);
}

void Quarantine::remove(CUdeviceptr address) {
  const std::scoped_lock lock(mutex_);
  without_ids_.erase(address);
  std::erase_if(marks_, [&](const Mark& mark) { return mark.address == address; });
  any_.store(!marks_.empty());
}

std::vector<Quarantine::Mark> Quarantine::marks() const {
  const std::scoped_lock lock(mutex_);
  return marks_;
}

bool Quarantine::holds_no_id(CUdeviceptr address, size_t bytes) const {
  const std::scoped_lock lock(mutex_);
  const auto after = without_ids_.upper_bound(address);
  return after != without_ids_.begin() && std::prev(after)->second >= address + bytes;
}

void Quarantine::note_no_id(CUdeviceptr address, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  drop_overlaps(address, bytes);
  without_ids_[address] = address + bytes;
}

void Quarantine::forget_contents(CUdeviceptr address, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  drop_overlaps(address, bytes);
}

void Quarantine::drop_overlaps(CUdeviceptr address, size_t bytes) {
  auto next = without_ids_.upper_bound(address);
  if (next != without_ids_.begin() && std::prev(next)->second > address) --next;
  while (next != without_ids_.end() && next->first < address + bytes) next = without_ids_.erase(next);
}

}  // namespace vramguard
