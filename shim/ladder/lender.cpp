#include "shim/ladder/lender.hpp"

namespace vramguard {

constexpr size_t kSmallLoan = 256 * kKiB;
constexpr size_t kAlignment = 512;
constexpr std::chrono::seconds kLoanTimeout{10};  // Kernels that work over the link are slow.

Result<std::shared_ptr<Lender::Block>> Lender::new_block(size_t bytes, CUdevice device, HostUse use) {
  if (returning_.load() > 0 && host_budget.could_ever_lend(bytes, use)) {
    fences.poll(true);
    poll_until(kLoanTimeout, [&] {
      collect();
      return returning_.load() == 0 || captures.any() || !host_budget.check(bytes, use).failed();
    });
  }
  auto share = host_budget.take(bytes, use);
  if (!share) return share.error();
  auto block = std::make_shared<Block>(driver, std::move(*share));
  if (!block->memory.take_from_driver(device))
    return Error{"the driver could not map " + format_size(bytes) + " of host memory"};
  fences.add_context(locator.owner_of(block->context));
  return block;
}

Result<CUdeviceptr> Lender::lend(const Request& request, CUdevice device, HostUse use) {
  if (driver.attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0) {
    return Error{"this device's memory is the host's own"};
  }
  if (request.bytes > SIZE_MAX / 2) return Error{"no host has that much"};
  const size_t bytes = round_up(request.bytes, kAlignment);
  const auto cut_from = [&](const std::shared_ptr<Block>& block) {
    const CUdeviceptr address = block->memory.address() + block->used;
    lent_[address] = {block, request.stream != nullptr ? request.stream : CU_STREAM_LEGACY, {}};
    block->used += bytes;
    return address;
  };

  if (bytes <= kSmallLoan) {
    CUcontext context = driver.current_context();
    std::shared_ptr<Block> block;  // Outlives the lock, since it may be the last owner.
    const std::scoped_lock lock(mutex_);
    block = shared_block_.lock();
    if (block && block->context == context && block->used + bytes <= block->memory.bytes())
      return cut_from(block);
  }
  const auto block = new_block(round_up(bytes, MappedHost::kGranularity), device, use);
  if (!block) return block.error();
  const std::scoped_lock lock(mutex_);
  if (bytes <= kSmallLoan) shared_block_ = *block;
  return cut_from(*block);
}

void Lender::take_back(CUdeviceptr address, CUstream stream) {
  // In another context than the loan's, the fence on its allocating stream still holds.
  const bool has_waited = stream == nullptr && captures.while_none([&] { driver.cuCtxSynchronize(); });
  std::vector<FenceRef> waits;
  if (!has_waited) waits.push_back(stream != nullptr ? fences.after(stream) : fences.after_all_work());

  const bool is_fenced = fences.unless_paused([&] {
    std::unique_lock lock(mutex_);
    const auto lent = lent_.find(address);
    if (lent == lent_.end()) return;
    CUstream allocating = lent->second.stream;
    CUcontext context = lent->second.block->context;
    lock.unlock();
    if (allocating == nullptr || context == nullptr) return;
    const InContext current(driver, context);
    waits.push_back(fences.after(allocating, false));
  });
  if (!is_fenced) waits.push_back(fences.after_all_work());
  if (const std::scoped_lock lock(mutex_); lent_.contains(address)) {
    Loan& loan = returned_.emplace_back(std::move(lent_.extract(address).mapped()));
    loan.fences.insert(loan.fences.end(), waits.begin(), waits.end());
    ++returning_;
  }
  collect();
}

void Lender::collect_returned() {
  fences.poll();
  const auto release = [&](bool may_synchronize) {
    std::list<Loan> done;
    {
      const std::scoped_lock lock(mutex_);
      for (auto next = returned_.begin(); next != returned_.end();) {
        const auto loan = next++;
        if (std::ranges::all_of(loan->fences, &Fence::has_passed) &&
            (may_synchronize || !loan->block->memory.mapped()->is_pinned()))
          done.splice(done.end(), returned_, loan);
      }
    }
    returning_ -= done.remove_if([&](Loan& loan) {
      const InContext current(driver, loan.block->context);
      loan.block.reset();
      return true;
    });
  };
  const RelaxedCapture relaxed(driver);
  // Releasing pinned memory synchronises the device, which no capture survives.
  fences.unless_paused([&] {
    if (!captures.while_none([&] { release(true); })) release(false);
  });
}

void Lender::before_stream_ends(CUstream stream) {
  if (bytes_on_loan() == 0 || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return;
  const Fences::Pause pause(fences);
  std::unique_lock lock(mutex_);
  if (std::ranges::none_of(lent_, [&](const auto& entry) { return entry.second.stream == stream; })) return;
  lock.unlock();
  const FenceRef last_work = fences.after(stream);
  lock.lock();
  for (auto& [address, loan] : lent_) {
    if (loan.stream != stream) continue;
    loan.stream = nullptr;
    loan.fences.push_back(last_work);
  }
}

void Lender::context_has_ended(CUcontext context) {
  const auto orphan = [&](Block& block) {
    if (block.context != context) return;
    block.context = nullptr;
    block.memory.mapped()->context_was_destroyed();
  };
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, loan] : lent_) orphan(*loan.block);
  for (const Loan& loan : returned_) orphan(*loan.block);
}

}  // namespace vramguard
