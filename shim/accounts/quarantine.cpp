#include "shim/accounts/quarantine.hpp"

namespace vramguard {

void Quarantine::add(Mark mark) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(marks_, [&](const Mark& earlier) { return earlier.address == mark.address; });
  marks_.push_back(std::move(mark));
  ids_seen_.clear();
  any_.store(true);
}

void Quarantine::remove(CUdeviceptr address) {
  const std::scoped_lock lock(mutex_);
  ids_seen_.erase(address);
  if (std::erase_if(marks_, [&](const Mark& mark) { return mark.address == address; }) > 0) ids_seen_.clear();
  any_.store(!marks_.empty());
}

std::vector<Quarantine::Mark> Quarantine::marks() const {
  const std::scoped_lock lock(mutex_);
  return marks_;
}

std::optional<uint64_t> Quarantine::id_seen_in(CUdeviceptr array) const {
  const std::scoped_lock lock(mutex_);
  const auto seen = ids_seen_.find(array);
  return seen != ids_seen_.end() ? std::optional(seen->second) : std::nullopt;
}

void Quarantine::note_id_seen_in(CUdeviceptr array, uint64_t id) {
  const std::scoped_lock lock(mutex_);
  ids_seen_[array] = id;
}

void Quarantine::forget_contents(CUdeviceptr array) {
  const std::scoped_lock lock(mutex_);
  ids_seen_.erase(array);
}

}  // namespace vramguard
