#include "shim/process/fences.hpp"

#include <utility>

#include "cuda/scopes.hpp"

namespace vramguard {

StreamIdentity StreamIdentity::of(const Driver& driver, const Locator& locator, CUstream stream) {
  unsigned long long id = 0;
  return {locator.context_of(stream), driver.cuStreamGetId(stream, &id) == CUDA_SUCCESS ? id + 1 : 0};
}

Fences::Pause::Pause(Fences& fences) : fences_(fences) {
  ++fences_.pauses_;
  poll_until(std::chrono::seconds(10), [&] { return fences_.users_.load() == 0; });
}

bool Fences::unless_paused(FunctionRef<void()> use) {
  ++users_;
  const auto leave = [](std::atomic<int>* users) { --*users; };
  const std::unique_ptr<std::atomic<int>, decltype(leave)> user(&users_, leave);
  if (pauses_.load() > 0) return false;
  use();
  return true;
}

void Fences::add(StreamIdentity lane, const Mark& mark) {
  const std::scoped_lock lock(mutex_);
  lanes_[lane].push_back(mark);
  has_pending_.store(true);
}

FenceRef Fences::after(CUstream stream, bool is_callers) {
  const RelaxedCapture relaxed(driver_);
  const Mark mark{std::make_shared<Fence>(), std::make_shared<Event>(driver_)};
  Fence& fence = *mark.fence;
  fence.is_on_legacy_stream = stream == CU_STREAM_LEGACY;
  fence.event_ = mark.event;

  bool is_recorded = false;
  const auto record = [&] {
    fence.stream = StreamIdentity::of(driver_, locator_, stream);
    const InContext current(driver_, fence.stream.context);
    is_recorded = mark.event->record(stream) == CUDA_SUCCESS;
    // A full device may have no room for an event. An idle stream needs none.
    if (!is_recorded && driver_.cuStreamQuery(stream) == CUDA_SUCCESS) fence.waiting_ = 0;
  };
  if (!captures_.while_none(record) && is_callers && !fence.is_on_legacy_stream &&
      !driver_.is_capturing(stream))
    record();
  if (is_recorded) add(fence.stream, mark);
  return is_recorded || fence.has_passed() ? mark.fence : after_all_work();
}

FenceRef Fences::after_all_work() {
  const std::scoped_lock lock(mutex_);
  has_pending_.store(true);
  if (deferred_.empty() || deferred_.back()->stream.context != nullptr)
    deferred_.push_back(std::make_shared<Fence>());
  return deferred_.back();
}

std::vector<CUcontext> Fences::contexts() {
  std::vector<CUcontext> all;
  for (CUdevice device = 0, count = driver_.device_count(); device < count; ++device) {
    if (CUcontext primary = driver_.primary_context(device)) all.push_back(primary);
  }
  const std::scoped_lock lock(mutex_);
  for (CUcontext context : added_contexts_) {
    if (std::ranges::count(all, context) == 0) all.push_back(context);
  }
  return all;
}

void Fences::add_context(CUcontext context) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(added_contexts_, context) == 0) added_contexts_.push_back(context);
}

bool Fences::record_everywhere(std::span<const std::shared_ptr<Fence>> fences, bool may_wait) {
  std::vector<std::pair<CUcontext, std::shared_ptr<Event>>> events;
  for (CUcontext context : contexts()) {
    const InContext current(driver_, context);
    auto event = std::make_shared<Event>(driver_);
    const CUresult status = event->record_all(context);
    if (status == CUDA_SUCCESS) {
      events.emplace_back(context, std::move(event));
    } else if (status == CUDA_ERROR_NOT_SUPPORTED || may_wait) {
      driver_.cuCtxSynchronize();  // Before CUDA 12.5, only a wait covers all streams.
    } else if (!ends_context(status)) {
      return false;
    }
  }
  for (const auto& fence : fences) {
    fence->waiting_ = events.size();
    for (const auto& [context, event] : events) add({context, 0}, {fence, event});
  }
  return true;
}

void Fences::record_deferred(bool may_wait) {
  std::unique_lock lock(mutex_);
  const auto fences = std::exchange(deferred_, {});
  lock.unlock();
  if (fences.empty()) return;
  bool is_recorded = false;
  const bool has_tried = captures_.while_none([&] { is_recorded = record_everywhere(fences, may_wait); });
  for (const auto& fence : fences) fence->is_stuck_.store(has_tried && !is_recorded);
  if (is_recorded) return;
  lock.lock();
  deferred_.insert(deferred_.end(), fences.begin(), fences.end());
  has_pending_.store(true);
}

bool Fences::pass_first_mark(StreamIdentity lane) {
  Mark first;  // Its event is destroyed without the lock.
  if (const std::scoped_lock reading(mutex_); lanes_.contains(lane)) first = lanes_.at(lane).front();
  // Only the lane and `first` have a fence that nobody is waiting for any more.
  if (first.fence == nullptr || (first.fence.use_count() > 2 && !first.event->has_passed())) return false;

  const std::scoped_lock writing(mutex_);
  const auto marks = lanes_.find(lane);
  if (marks == lanes_.end() || marks->second.front().fence != first.fence) return true;  // Another thread's.
  --first.fence->waiting_;
  marks->second.pop_front();
  if (marks->second.empty()) lanes_.erase(marks);
  return true;
}

void Fences::poll(bool may_wait) {
  if (!has_pending_.load()) return;
  unless_paused([&] {
    const RelaxedCapture relaxed(driver_);
    record_deferred(may_wait);
    std::vector<StreamIdentity> lanes;
    {
      const std::scoped_lock lock(mutex_);
      for (const auto& [lane, marks] : lanes_) lanes.push_back(lane);
      has_pending_.store(!lanes_.empty() || !deferred_.empty());
    }
    for (const StreamIdentity lane : lanes) {
      const InContext current(driver_, lane.context);
      while (pass_first_mark(lane)) continue;
    }
  });
}

bool Fences::while_context_may_end(CUcontext context, FunctionRef<bool()> end) {
  const Pause pause(*this);
  // Taken out first: a later context may get the same handle.
  Lanes ending;
  std::unique_lock lock(mutex_);
  const bool was_added = std::erase(added_contexts_, context) > 0;
  for (auto lane = lanes_.lower_bound({context, 0}); lane != lanes_.end() && lane->first.context == context;)
    ending.insert(lanes_.extract(lane++));
  lock.unlock();

  // A green context's events and work do not end with it, so its fences follow all work from now on.
  if (locator_.owner_of(context) != context) {
    for (const auto& [lane, marks] : std::exchange(ending, {})) {
      const std::scoped_lock deferring(mutex_);
      for (const Mark& mark : marks) deferred_.push_back(mark.fence);
      has_pending_.store(true);
    }
  }
  const bool has_ended = end();
  if (!has_ended && was_added) add_context(context);
  for (const auto& [lane, marks] : ending) {
    for (const Mark& mark : marks) {
      if (has_ended) {
        mark.event->context_was_destroyed();
        --mark.fence->waiting_;
      } else {
        add(lane, mark);
      }
    }
  }
  return has_ended;
}

}  // namespace vramguard
