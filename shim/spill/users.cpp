#include "shim/spill/users.hpp"

namespace vramguard::spill {

Users::Extent& Users::at(uint32_t extent) {
  if (extent >= extents_.size()) extents_.resize(extent + 1);
  return extents_[extent];
}

void Users::reset(FenceRef earlier_work) {
  earlier_work_ = std::move(earlier_work);
  for (Extent& extent : extents_) extent.batches.clear();
  open_.clear();
  closed_.clear();
}

void Users::add(Space::Lock& lock, CUcontext context, CUstream stream, std::span<const Need> needs) {
  const auto open = std::ranges::find_if(
      open_, [&](const BatchRef& batch) { return batch->stream == stream && batch->context == context; });
  const BatchRef batch = open != open_.end() ? *open : std::make_shared<Batch>(Batch{context, stream});
  batch->extents += needs.size();
  for (const Need& need : needs) {
    std::vector<BatchRef>& batches = at(need.extent).batches;
    if (!batches.empty() && batches.back() == batch) continue;
    std::erase_if(batches, [&](const BatchRef& other) {
      return other->has_ended() ||
             (other->stream == stream && other->context == context && stream != CU_STREAM_PER_THREAD);
    });
    batches.push_back(batch);
  }
  if (stream == CU_STREAM_PER_THREAD) return close(lock, batch);
  if (open == open_.end()) open_.push_back(batch);
}

bool Users::is_idle(uint32_t extent) const {
  if (earlier_work_ != nullptr && !earlier_work_->has_passed()) return false;
  return extent >= extents_.size() ||
         (extents_[extent].claims == 0 && std::ranges::all_of(extents_[extent].batches, &Batch::has_ended));
}

bool Users::all_are_idle() const {
  return (earlier_work_ == nullptr || earlier_work_->has_passed()) && open_.empty() &&
         batches_under_way() == 0;
}

bool Users::is_in_open_batch(uint32_t extent) const {
  return extent < extents_.size() &&
         std::ranges::any_of(
             extents_[extent].batches, [](const BatchRef& batch) { return batch->fence == nullptr; });
}

size_t Users::batches_under_way() const {
  return closed_.size() - static_cast<size_t>(std::ranges::count_if(closed_, &Batch::has_ended));
}

void Users::close(Space::Lock& lock, const BatchRef& batch) {
  std::erase_if(closed_, [](const BatchRef& other) { return other->has_ended(); });
  closed_.push_back(batch);
  batch->fence = space_.engine.residency.unlocked(lock, [&] {
    const InContext current(services_.driver, batch->context);
    return services_.fences.after(batch->stream, false);
  });
}

void Users::close_each(Space::Lock& lock, FunctionRef<bool(const Batch&)> is_due) {
  // No more than were open at first, or a busy stream would keep this going.
  for (size_t left = open_.size(); left > 0; --left) {
    const auto due = std::ranges::find_if(open_, [&](const BatchRef& batch) { return is_due(*batch); });
    if (due == open_.end()) return;
    const BatchRef batch = std::move(*due);
    open_.erase(due);
    close(lock, batch);
  }
}

void Users::close_batches(Space::Lock& lock, size_t least_extents) {
  close_each(lock, [&](const Batch& batch) { return batch.extents >= least_extents; });
}

void Users::before_stream_ends(Space::Lock& lock, CUstream stream) {
  close_each(lock, [&](const Batch& batch) { return batch.stream == stream; });
  space_.engine.residency.wait(lock, [&] {
    return std::ranges::none_of(
        closed_, [&](const BatchRef& batch) { return batch->stream == stream && batch->fence == nullptr; });
  });
  // A later stream may get the handle, and does not come after this one's work.
  for (const BatchRef& batch : closed_) batch->stream = batch->stream == stream ? nullptr : batch->stream;
}

}  // namespace vramguard::spill
