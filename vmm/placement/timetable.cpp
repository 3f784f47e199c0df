#include "vmm/placement/timetable.hpp"

namespace vramguard::vmm {
namespace {

constexpr float kMostReserve = 6;
constexpr float kFading = 0.995F;  // With each piece of work.

/// A plan that has gone astray is kept for this many pieces of work, or a share of a short horizon.
constexpr uint64_t kPatienceWithPlan = 128;

/// How much later than expected a use may come, and still be the expected one.
constexpr uint64_t kSlack = 4;

}  // namespace

void Timetable::note(uint64_t kind, std::span<const Operand> operands) {
  forecast_.add(kind, operands);
  surprises_ *= kFading;
  for (const Operand& operand : operands) {
    for_each_extent(extent_bytes_, operand.buffer.offset, operand.buffer.bytes,
                    [&](uint32_t extent, uint64_t /*bytes*/) { past_.note_use(extent, now()); });
  }
}

void Timetable::note_miss(uint32_t extent) {
  past_.note_use(extent, now());
  const auto planned = std::ranges::find(arrivals_, extent, &Step::extent);
  if (planned != arrivals_.end() && planned->after <= now()) {
    arrivals_.erase(planned);
    return;
  }
  has_gone_astray_ = true;
  surprises_ = std::min(surprises_ + 1, kMostReserve);
}

void Timetable::note_departure(uint32_t extent) {
  const auto planned = std::ranges::find(departures_, extent, &Step::extent);
  if (planned != departures_.end() && planned->after < now()) departures_.erase(planned);
}

void Timetable::note_arrival(uint32_t extent, bool has_data) {
  if (!arrivals_.empty() && arrivals_.front().extent == extent && arrivals_.front().after < now())
    arrivals_.pop_front();
  if (has_data) past_.note_copy_in(extent);
}

size_t Timetable::reserve() const { return static_cast<size_t>(2 * surprises_ + 1) / 2; }

bool Timetable::is_outdated() const {
  if (planned_epoch_ != forecast_.epoch()) return true;
  if (period() == 0 || now() <= prospects_.start()) return false;
  const uint64_t horizon = prospects_.horizon();
  return now() - prospects_.start() >
         (has_gone_astray_ ? std::min(kPatienceWithPlan, horizon / 16) : horizon / 4);
}

void Timetable::plan(std::vector<Occupancy> extents, size_t spare) {
  prospects_ = Prospects(forecast_, extent_bytes_, extents.size());
  planned_epoch_ = forecast_.epoch();
  has_gone_astray_ = false;
  departures_.clear();
  arrivals_.clear();
  const auto live_bytes = [&](uint32_t extent) { return static_cast<int64_t>(extents[extent].live_bytes); };
  for (uint32_t extent = 0; extent < extents.size(); ++extent) {
    if (!extents[extent].on_device) prospects_.book_return(extent, 0, live_bytes(extent));
  }

  Past past = past_;
  std::vector<uint64_t> left_after(extents.size());
  spare -= std::min(spare, reserve());
  for (const Prospects::Change& change : prospects_.changes()) {
    // Near the horizon too little is known of what follows. There will be a new plan by then.
    if (change.time > prospects_.start() + prospects_.horizon() * 7 / 8) break;
    Occupancy& state = extents[change.extent];
    if (change.is_use && !state.on_device) {
      if (spare > 0) {
        --spare;
      } else if (const auto loser = prospects_.best_to_lose(extents, past, change.time)) {
        left_after[*loser] = past.last_use(*loser);
        departures_.push_back({*loser, left_after[*loser], extents[*loser].live_bytes});
        extents[*loser].on_device = false;
        prospects_.book_return(*loser, change.time, live_bytes(*loser));
      } else {
        continue;
      }
      arrivals_.push_back({change.extent, left_after[change.extent], state.live_bytes});
      prospects_.book_return(change.extent, change.time, -live_bytes(change.extent));
      if (state.live_bytes > 0) past.note_copy_in(change.extent);
      state.on_device = true;
    }
    if (change.is_use) past.note_use(change.extent, change.time);
    state.live_bytes = std::min<uint64_t>(std::max<int64_t>(live_bytes(change.extent) + change.live_bytes, 0),
                                          extent_bytes_);
  }
}

// One that has data to copy need not wait for those before it, or the link would stand idle meanwhile.
std::optional<uint32_t> Timetable::departure(Look look) {
  for (auto step = departures_.begin(); step != departures_.end();) {
    if (step->after >= now() || (step->live_bytes == 0 && step != departures_.begin())) {
      ++step;
      continue;
    }
    const Occupancy state = look(step->extent);
    const bool is_done_with = state.on_device && past_.last_use(step->extent) <= step->after + kSlack;
    if (is_done_with && !state.is_held && state.live_bytes <= step->live_bytes + extent_bytes_ / 4)
      return step->extent;
    // A buffer ends a little after its last use.
    const bool may_yet_leave = is_done_with && now() < step->after + prospects_.least_rest();
    has_gone_astray_ = has_gone_astray_ || (state.on_device && !may_yet_leave);
    step = may_yet_leave ? std::next(step) : departures_.erase(step);
  }
  return std::nullopt;
}

std::optional<uint32_t> Timetable::arrival(Look look) {
  for (; !arrivals_.empty() && arrivals_.front().after < now(); arrivals_.pop_front()) {
    const Step& step = arrivals_.front();
    const Occupancy state = look(step.extent);
    if (!state.on_device && !state.is_held) return step.extent;
    const auto is_to_leave_first = [&] {
      return std::ranges::any_of(departures_, [&](const Step& other) {
        return other.extent == step.extent && other.after == step.after;
      });
    };
    if (state.is_leaving || (state.on_device && is_to_leave_first())) return std::nullopt;
  }
  return std::nullopt;
}

// A step further on, since even what the latest work used may have to give way to what is waiting.
std::optional<uint32_t> Timetable::victim(std::span<const Occupancy> extents) const {
  const auto loser = prospects_.best_to_lose(extents, past_, now() + 1);
  const auto any =
      std::ranges::find_if(extents, [](const Occupancy& one) { return one.on_device && !one.is_held; });
  return loser || any == extents.end() ? loser : static_cast<uint32_t>(any - extents.begin());
}

}  // namespace vramguard::vmm
