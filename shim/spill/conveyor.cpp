// The conveyor's thread, and what passes between it and the program's.
#include "shim/spill/conveyor.hpp"

#include <sys/prctl.h>

#include "common/background_thread.hpp"

namespace vramguard::spill {
namespace {

using namespace std::chrono_literals;

// Between two turns: while the program waits, while a move does, and while there are only news to read. Each
// turn takes locks that the program's launches take too.
constexpr Clock::duration kShortPause = 25us;
constexpr Clock::duration kPause = 120us;
constexpr Clock::duration kLongPause = 300us;

/// With no news for this long, it sleeps until it is woken.
constexpr Clock::duration kWatchfulFor = 50ms;

constexpr Clock::duration kPollEvery = 2ms;
constexpr Clock::duration kPublishEvery = 20ms;

/// A batch gets its fence once its work has used this many extents, or at once if a move is waiting for it.
/// Small ones are of use only while the program runs ahead of the device.
constexpr size_t kExtentsInSmallBatch = 8;
constexpr size_t kExtentsInLargeBatch = 48;

}  // namespace

bool Conveyor::start(const vmm::Streams& streams) {
  streams_ = streams;
  host_supply_.start(streams.context);
  const Space::Lock lock = space_.lock();
  thread_ = start_background_thread([this] { run(); });
  return is_running_ = thread_.joinable();
}

void Conveyor::halt() {
  if (const Space::Lock lock = space_.lock(); std::exchange(is_running_, false)) woken_.notify_one();
  if (thread_.joinable()) thread_.join();
  host_supply_.stop();
}

void Conveyor::note(uint64_t kind, std::span<const vmm::Operand> operands) {
  Contents& contents = space_.blocks.contents;
  contents.take_ended([&](uint64_t buffer) { news_.items.push_back({buffer, 0, true}); });
  news_.items.push_back({kind, static_cast<uint32_t>(operands.size()), false});
  for (const vmm::Operand& operand : operands) {
    news_.operands.push_back(operand);
    contents.follow(operand.buffer);
  }
  if (is_asleep_) woken_.notify_one();
}

void Conveyor::set_demand(UrgentDemand* demand) {
  demand_ = demand;
  is_demand_new_ = demand != nullptr;
  is_demanded_.assign(space_.blocks.all_extents().count, false);
  if (demand == nullptr) return;
  for (const Need& need : demand->needs) is_demanded_[need.extent] = true;
  woken_.notify_one();
}

void Conveyor::run() {
  prctl(PR_SET_NAME, "vramguard spill");
  prctl(PR_SET_TIMERSLACK, 1000);  // The usual 50 microseconds are longer than a pause.
  const RelaxedCapture relaxed(services_.driver);
  const InContext current(services_.driver, streams_.context);
  last_news_ = last_turn_ = Clock::now();
  ignore_exceptions([&] {
    for (Space::Lock lock = space_.lock(); is_running_;) {
      if (!take_turn(lock)) rest(lock);
    }
  });
  ignore_exceptions([&] {
    Space::Lock lock = space_.lock();
    is_running_ = false;
    residency_.notify();
    acted(relay_.finish(lock, streams_, true));
    for (; relay_.spare_frames() > 0; ++space_.room) relay_.release_spare_frame(lock);
    lock.unlock();
    on_moves_();
  });
}

// Returns whether it did anything. Any of its steps may let the lock go, and so looks afresh.
bool Conveyor::take_turn(Space::Lock& lock) {
  keep_accounts(lock);
  const uint64_t ended = relay_.moves_ended;
  acted(relay_.finish(lock, streams_, false));
  read_news(lock);
  note_misses();
  const auto awaited = std::exchange(awaited_, std::nullopt);
  const bool needs_fence = demand_ != nullptr || (awaited && users_.is_in_open_batch(*awaited));
  users_.close_batches(lock, needs_fence ? 0 : device_lags_ ? kExtentsInSmallBatch : kExtentsInLargeBatch);
  if (awaited || demand_ != nullptr || last_turn_ - last_poll_ > kPollEvery) {
    last_poll_ = last_turn_;
    lock.unlock();
    services_.fences.poll();
    lock.lock();
    device_lags_ = users_.batches_under_way() > 1;
  }
  host_supply_.top_up();
  return is_running_ &&
         (serve_demand(lock) || prefetch(lock) || make_frames(lock) || relay_.moves_ended != ended);
}

void Conveyor::read_news(Space::Lock& lock) {
  if (news_.items.empty()) return;
  last_news_ = last_turn_;
  std::swap(news_, read_);
  for (const News::Item& item : read_.items) {
    if (!item.is_end) space_.bill.count_work(timetable_.period(), space_.bytes_moved(lock));
  }
  lock.unlock();
  std::span<const vmm::Operand> operands = read_.operands;
  for (const News::Item& item : read_.items) {
    item.is_end ? timetable_.note_end(item.kind_or_buffer)
                : timetable_.note(item.kind_or_buffer, operands.first(item.operands));
    operands = operands.subspan(item.operands);
  }
  read_.items.clear();
  read_.operands.clear();
  victim_.reset();
  lock.lock();
  if (!timetable_.is_outdated()) return;
  std::vector<vmm::Occupancy> extents = look_at_all();
  const size_t spare = frames_at_hand() + relay_.copying(vmm::Direction::out);
  lock.unlock();
  timetable_.plan(std::move(extents), spare);
  lock.lock();
}

void Conveyor::note_misses() {
  if (!std::exchange(is_demand_new_, false)) return;
  for (const Need& need : demand_->needs) {
    if (!need.may_stay_on_host && !look_at(need.extent).on_device) timetable_.note_miss(need.extent);
  }
}

void Conveyor::keep_accounts(Space::Lock& lock) {
  const Clock::time_point now = Clock::now();
  const double seconds = Seconds(now - std::exchange(last_turn_, now)).count();
  if (relay_.is_copying()) space_.bill.seconds_copying += seconds;
  // A thread that runs ahead of the device loses nothing by waiting.
  if (demand_ != nullptr && !is_demand_new_ && users_.all_are_idle()) space_.bill.seconds_idle += seconds;
  if (relay_.moves_ended == moves_published_ || now - last_published_ < kPublishEvery) return;
  moves_published_ = relay_.moves_ended;
  last_published_ = now;
  lock.unlock();
  on_moves_();
  lock.lock();
}

void Conveyor::rest(Space::Lock& lock) {
  if (!is_running_ || is_demand_new_) return;
  const bool awaits = awaited_ || demand_ != nullptr || relay_.is_copying();
  if (awaits || !news_.items.empty() || last_turn_ - last_news_ < kWatchfulFor) {
    woken_.wait_for(lock, demand_ != nullptr ? kShortPause : awaits ? kPause : kLongPause);
    return;
  }
  is_asleep_ = true;
  woken_.wait(lock);
  is_asleep_ = false;
}

}  // namespace vramguard::spill
