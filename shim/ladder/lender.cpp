#include "shim/ladder/lender.hpp"

#include <algorithm>

#include "common/poll.hpp"
#include "cuda/scopes.hpp"

namespace vramguard {
namespace {

constexpr size_t kSmallLoan = 256 * kKiB;
constexpr size_t kAlignment = 512;
constexpr std::chrono::seconds kLoanTimeout{10};  // Kernels that work over the link are slow.

}  // namespace

struct Lender::Block {
  ~Block() {
    const size_t bytes = memory->bytes();
    memory.reset();
    budget.give_back(bytes);
  }

  std::unique_ptr<MappedHost> memory;
  LoanBudget& budget;
  CUcontext context;  // Null once it is gone.
  size_t used = 0;
};

Result<std::shared_ptr<Lender::Block>> Lender::new_block(size_t bytes, CUdevice device, DefaultCap cap) {
  auto refusal = budget_.take(bytes, cap);
  if (refusal && returning_.load() > 0 && budget_.could_ever_take(bytes, cap)) {
    poll_until(kLoanTimeout, [&] {
      collect();
      const bool no_more_to_come = returning_.load() == 0 || captures_.any();
      refusal = budget_.take(bytes, cap);
      return !refusal || no_more_to_come;
    });
  }
  if (refusal) return *refusal;

  auto memory = MappedHost::create(driver_, device, bytes);
  if (memory == nullptr) {
    budget_.give_back(bytes);
    return Error{"the driver could not map " + format_size(bytes) + " of host memory"};
  }
  return std::make_shared<Block>(std::move(memory), budget_, driver_.current_context());
}

Result<CUdeviceptr> Lender::lend(const Request& request, CUdevice device, DefaultCap cap) {
  if (driver_.attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0) {
    return Error{"this device's memory is the host's own"};
  }
  if (request.bytes > SIZE_MAX / 2) return Error{"no host has that much"};
  const size_t bytes = round_up(request.bytes, kAlignment);
  const auto cut_from = [&](const std::shared_ptr<Block>& block) {
    const CUdeviceptr address = block->memory->address() + block->used;
    lent_[address] = {block, {request.stream != nullptr ? request.stream : CU_STREAM_LEGACY}, {}};
    block->used += bytes;
    return address;
  };

  if (bytes <= kSmallLoan) {
    CUcontext context = driver_.current_context();
    std::shared_ptr<Block> block;  // Outlives the lock, since it may be the last owner.
    const std::scoped_lock lock(mutex_);
    block = shared_block_.lock();
    if (block && block->context == context && block->used + bytes <= block->memory->bytes())
      return cut_from(block);
  }
  const auto block = new_block(round_up(bytes, MappedHost::kGranularity), device, cap);
  if (!block) return block.error();
  const std::scoped_lock lock(mutex_);
  if (bytes <= kSmallLoan) shared_block_ = *block;
  return cut_from(*block);
}

void Lender::take_back(CUdeviceptr address, CUstream stream) {
  // In another context than the loan's, its fence still holds.
  const bool is_unwaited = stream == nullptr && !captures_.while_none([&] { driver_.cuCtxSynchronize(); });
  {
    const std::scoped_lock lock(mutex_);
    const auto lent = lent_.find(address);
    if (lent == lent_.end()) return;
    Loan& loan = returned_.emplace_back(std::move(lent->second));
    lent_.erase(lent);
    ++returning_;
    loan.awaits_all_streams = is_unwaited;
    if (stream != nullptr && std::ranges::count(loan.streams, stream) == 0) loan.streams.push_back(stream);
  }
  collect();
}

std::shared_ptr<Event> Lender::fence(CUstream stream) {
  auto event = std::make_shared<Event>(driver_);
  return event->record(stream) == CUDA_SUCCESS ? event : nullptr;
}

bool Lender::device_is_done_with(Loan& loan) {
  if (loan.block->context == nullptr) return true;
  const InContext current(driver_, loan.block->context);
  captures_.while_none([&] {
    if (std::exchange(loan.awaits_all_streams, false)) {
      auto all = std::make_shared<Event>(driver_);
      if (all->record_all(loan.block->context) == CUDA_SUCCESS) {
        loan.fences.push_back(std::move(all));
      } else {
        driver_.cuCtxSynchronize();  // The wait that the free still owes.
      }
    }
    std::erase_if(loan.streams, [&](CUstream stream) {
      auto recorded = fence(stream);
      if (recorded) loan.fences.push_back(recorded);
      // A full device may have no room for an event. An idle stream needs none.
      return recorded || driver_.cuStreamQuery(stream) != CUDA_ERROR_NOT_READY;
    });
  });
  std::erase_if(loan.fences, [](const auto& fence) { return fence->has_passed(); });
  if (loan.awaits_all_streams || !loan.streams.empty() || !loan.fences.empty()) return false;
  if (!loan.block->memory->is_pinned()) return true;
  // Releasing pinned memory synchronises the device, which no capture survives.
  return captures_.while_none([&] { loan.block.reset(); });
}

void Lender::collect_returned() {
  std::list<Loan> mine;
  {
    const std::scoped_lock lock(mutex_);
    if (pauses_ > 0) return;
    mine.swap(returned_);
    ++collectors_;
  }
  const RelaxedCapture relaxed(driver_);
  returning_ -= mine.remove_if([&](Loan& loan) { return device_is_done_with(loan); });
  const std::scoped_lock lock(mutex_);
  returned_.splice(returned_.end(), mine);
  --collectors_;
}

void Lender::for_each_loan(FunctionRef<void(Loan&)> visit) {
  poll_until(kLoanTimeout, [&] {
    const std::scoped_lock lock(mutex_);
    if (collectors_ > 0) return false;
    for (auto& [address, loan] : lent_) visit(loan);
    for (Loan& loan : returned_) visit(loan);
    return true;
  });
}

void Lender::before_stream_ends(CUstream stream) {
  if (bytes_on_loan() == 0 || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return;
  CUcontext context = nullptr;
  for_each_loan([&](Loan& loan) {
    if (std::ranges::count(loan.streams, stream) > 0) context = loan.block->context;
  });
  if (context == nullptr) return;

  const RelaxedCapture relaxed(driver_);
  const InContext current(driver_, context);
  const auto last_work = driver_.is_capturing(stream) ? nullptr : fence(stream);
  for_each_loan([&](Loan& loan) {
    if (std::erase(loan.streams, stream) > 0 && last_work) loan.fences.push_back(last_work);
  });
}

bool Lender::while_context_may_end(CUcontext context, FunctionRef<bool()> end) {
  if (bytes_on_loan() == 0) return end();
  const auto pause = [&](int step) {
    const std::scoped_lock lock(mutex_);
    pauses_ += step;
  };
  pause(1);
  for_each_loan([](Loan& /*loan*/) {});  // Waits for collectors to leave.
  const bool gone = end();
  if (gone) {
    for_each_loan([&](Loan& loan) {
      if (loan.block->context != context && loan.block->context != nullptr) return;
      for (const auto& fence : loan.fences) fence->context_was_destroyed();
      loan.fences.clear();
      loan.streams.clear();
      loan.block->context = nullptr;
      loan.block->memory->context_was_destroyed();
    });
  }
  pause(-1);
  return gone;
}

}  // namespace vramguard
