#include "shim/spill/host_supply.hpp"

#include "common/background_thread.hpp"

namespace vramguard::spill {

/// For the copies that are under way at once. A program that has spilled much is kept further ahead of.
constexpr size_t kLeastFreeSlots = 6;
constexpr size_t kMostFreeSlots = 16;

bool HostSupply::is_short() const {
  const vmm::HostArena& arena = space_.engine.arena;
  return arena.free_slots() < std::clamp(arena.slots() / 8, kLeastFreeSlots, kMostFreeSlots);
}

void HostSupply::start(CUcontext context) {
  is_stopping_ = false;
  is_exhausted_ = false;
  thread_ = start_background_thread([this, context] { run(context); });
  if (!thread_.joinable()) is_exhausted_ = true;
}

void HostSupply::stop() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  wanted_.notify_one();
  thread_.join();
}

void HostSupply::top_up() {
  if (is_exhausted() || !is_short()) return;
  const std::scoped_lock lock(mutex_);
  wanted_.notify_one();
}

void HostSupply::run(CUcontext context) {
  const RelaxedCapture relaxed(services_.driver);
  const InContext current(services_.driver, context);
  std::unique_lock lock(mutex_);
  while (wanted_.wait(lock, [&] { return is_stopping_ || is_short(); }), !is_stopping_) {
    lock.unlock();
    bool has_grown = false;
    ignore_exceptions([&] { has_grown = !space_.add_host_slot(HostUse::spill).failed(); });
    is_exhausted_ = !has_grown;
    lock.lock();
    if (is_exhausted()) wanted_.wait_for(lock, std::chrono::seconds(1), [&] { return is_stopping_; });
  }
}

}  // namespace vramguard::spill
