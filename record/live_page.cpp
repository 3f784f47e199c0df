#include "record/live_page.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <new>

#include "common/descriptor.hpp"
#include "record/record_file.hpp"

namespace vramguard {
namespace {

void* map_shown() {
  if (!record::file_may_have(sizeof(LiveFigures))) return MAP_FAILED;
  const Descriptor file(
      memfd_create(LiveFigures::kName.data(), MFD_CLOEXEC));  // NOLINT(*-stringview-data-usage)
  if (file.get() < 0 || fchmod(file.get(), 0600) != 0 || ftruncate(file.get(), sizeof(LiveFigures)) != 0)
    return MAP_FAILED;
  // Never closed, since the program may have closed it and reused its number, and never a standard stream.
  fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  return mmap(nullptr, sizeof(LiveFigures), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
}

}  // namespace

LivePage::LivePage(uint64_t rank, bool is_simulated, const record::Limits& limits) {
  void* memory = map_shown();
  if (memory == MAP_FAILED)
    memory = mmap(nullptr, sizeof(LiveFigures), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, sizeof(LiveFigures), MADV_DONTFORK);
  figures_ = static_cast<LiveFigures*>(memory);
  figures_->version = LiveFigures::kVersion;
  figures_->pid = static_cast<uint32_t>(getpid());
  figures_->rank = rank;
  figures_->simulated = is_simulated ? 1 : 0;
  figures_->limits = limits;
  std::atomic_signal_fence(std::memory_order_release);
  figures_->magic = LiveFigures::kMagic;
}

LivePage::~LivePage() { munmap(figures_, sizeof(LiveFigures)); }

}  // namespace vramguard
