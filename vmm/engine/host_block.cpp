#include "vmm/engine/host_block.hpp"

#include <sys/mman.h>

#include <thread>

namespace vramguard::vmm {
namespace {

constexpr size_t kHugePage = 2 * kMiB;

/// The kernel zeroes each new page. Left to the driver's pinning, that would all happen on one thread.
void fault_in(char* memory, size_t bytes) {
  constexpr size_t kLeastShare = 4 * kMiB;
  constexpr size_t kMostThreads = 8;
  const size_t threads =
      std::min({bytes / kLeastShare, kMostThreads, size_t{std::thread::hardware_concurrency()}});
  if (threads < 2) return;
  const size_t share = round_up(bytes / threads, kHugePage);
  const auto touch = [=, page = static_cast<size_t>(getpagesize())](size_t first) {
    for (size_t at = first; at < std::min(first + share, bytes); at += page) memory[at] = 0;
  };
  std::vector<std::jthread> helpers;
  try {
    for (size_t first = share; first < bytes; first += share) helpers.emplace_back(touch, first);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the driver does what is left
  }
  touch(0);
}

}  // namespace

HostBlock::~HostBlock() {
  if (is_registered_) driver_.cuMemHostUnregister(reinterpret_cast<void*>(address_));
  if (own_memory_ != nullptr) munmap(own_memory_, bytes() + kHugePage);
}

bool HostBlock::register_own_memory() {
  void* range =
      mmap(nullptr, bytes() + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (range == MAP_FAILED) return false;
  own_memory_ = range;
  address_ = round_up(reinterpret_cast<uintptr_t>(range), kHugePage);
  void* memory = reinterpret_cast<void*>(address_);
  madvise(memory, bytes(), MADV_HUGEPAGE);
  madvise(memory, bytes(), MADV_DONTFORK);  // Or a fork would copy all of it.
  fault_in(static_cast<char*>(memory), bytes());
  is_registered_ = driver_.cuMemHostRegister(memory, bytes(), CU_MEMHOSTREGISTER_PORTABLE) == CUDA_SUCCESS;
  return is_registered_;
}

bool HostBlock::take_from_driver(CUdevice device) {
  mapped_ = MappedHost::create(driver_, device, bytes());
  if (mapped_ != nullptr) address_ = mapped_->address();
  return mapped_ != nullptr;
}

}  // namespace vramguard::vmm
