#include "vmm/placement/forecast.hpp"

#include <algorithm>
#include <utility>

namespace vramguard::vmm {
namespace {

using What = Forecast::Event::What;

constexpr size_t kMostEntries = 65536;
constexpr size_t kMostKindsRemembered = 16;

/// A buffer that is used more often than this, such as a library's workspace, fits every place.
constexpr uint64_t kLeastAbsence = 16;

// How far from the expected place a kernel, and an anchor, is still taken for the same.
constexpr uint64_t kKindWindow = 4;
constexpr uint64_t kAnchorWindow = 16;

constexpr uint32_t kMostContradictions = 8;

}  // namespace

bool Forecast::Entry::uses(const Life& life) const {
  return std::ranges::any_of(
      touches, [&](const Touch& touch) { return touch.life.get() == &life && touch.what != What::end; });
}

void Forecast::add(uint64_t kind, std::span<const Operand> operands) {
  ++now_;
  if (entries_.size() == kMostEntries) entries_.pop_front();
  Entry& entry = entries_.emplace_back(Entry{kind, {}});
  entry.touches.reserve(operands.size() + 1);
  for (const Operand& operand : operands) {
    std::shared_ptr<Life>& life = alive_[operand.buffer.id];
    if (life == nullptr) life = std::make_shared<Life>(Life{operand.buffer, now_});
    entry.touches.push_back({life, operand.is_written ? What::write : What::read});
  }
  follow();
  for (const Touch& touch : entry.touches) {
    Life& life = *touch.life;
    if (is_returning(life) || (place_ == 0 && now_ - latest_long_absence_ > kLeastAbsence)) {
      std::erase_if(life.returns, [&](const auto& earlier) { return earlier.first == kind; });
      if (life.returns.size() == kMostKindsRemembered) life.returns.erase(life.returns.begin());
      life.returns.emplace_back(kind, now_);
    }
    if (life.last_use != 0 && now_ - life.last_use >= kLeastAbsence) latest_long_absence_ = now_;
    life.last_use = now_;
  }
}

void Forecast::end(uint64_t buffer) {
  auto node = alive_.extract(buffer);
  if (node.empty()) return;
  node.mapped()->has_ended = true;
  entries_.back().touches.push_back({std::move(node.mapped()), What::end});
}

// In a loop so short that nothing is ever away for long, any absence counts.
bool Forecast::is_returning(const Life& life) const {
  return life.last_use == 0 ||
         now_ - life.last_use >= (now_ - latest_long_absence_ > 2 * kLeastAbsence ? 2 : kLeastAbsence);
}

bool Forecast::is_returning_anchor(const Life& life) const {
  return life.born < now_ && (place_ == 0 || life.born <= place_ + kAnchorWindow) && is_returning(life);
}

bool Forecast::is_unexpected_anchor(const Life& life) const {
  return is_returning_anchor(life) && (place_ == 0 || !at(place_).uses(life));
}

void Forecast::follow() {
  if (place_ != 0 && now_ - place_ >= entries_.size()) place_ = 0;
  const std::vector<Touch>& touches = entries_.back().touches;
  const bool has_anchor =
      std::ranges::any_of(touches, [&](const Touch& touch) { return is_returning_anchor(*touch.life); });
  if (has_anchor && follow_anchors()) {
    contradictions_ = 0;
  } else {
    follow_kind();
    contradictions_ += has_anchor ? 1 : 0;
  }
  if (std::ranges::any_of(touches, [&](const Touch& touch) { return is_unexpected_anchor(*touch.life); })) {
    look_for_place();
  } else if (has_anchor) {
    proposed_period_ = 0;
  }
  if (place_ != 0 && strangers_ == 0) find_successors();
}

void Forecast::advance_to(uint64_t place) {
  progress_ += place - place_;
  place_ = place;
  strangers_ = 0;
}

bool Forecast::follow_anchors() {
  if (place_ == 0) return false;
  const auto has_anchor = [&](uint64_t time) {
    return std::ranges::any_of(entries_.back().touches, [&](const Touch& touch) {
      return is_returning_anchor(*touch.life) && at(time).uses(*touch.life);
    });
  };
  for (uint64_t time = place_ + 1; time < std::min(now_, place_ + 1 + kAnchorWindow); ++time) {
    if (!has_anchor(time)) continue;
    advance_to(time);
    return true;
  }
  // If the place has run ahead, it waits.
  const uint64_t oldest = now_ + 1 - entries_.size();
  for (uint64_t time = place_; time >= oldest && time + kAnchorWindow > place_; --time) {
    if (!has_anchor(time)) continue;
    progress_ -= place_ - time;
    place_ = time;
    strangers_ = 0;
    return true;
  }
  return false;
}

void Forecast::follow_kind() {
  if (place_ == 0) {
    ++progress_;
    return;
  }
  for (uint64_t time = place_ + 1; time < std::min(now_, place_ + 1 + kKindWindow); ++time) {
    if (at(time).kind == entries_.back().kind) return advance_to(time);
  }
  // It may be one kernel more, or another kernel for the same job, which then makes the same results.
  const auto births = [](const Entry& entry, uint64_t time) {
    return std::ranges::count_if(entry.touches, [&](const Touch& touch) {
      return touch.life->born == time && touch.what != What::end;
    });
  };
  const auto own = births(entries_.back(), now_);
  const bool is_variant = own > 0 && own == births(at(place_ + 1), place_ + 1);
  if (place_ + 1 < now_ && (is_variant || ++strangers_ > kKindWindow)) advance_to(place_ + 1);
}

// One anchor may be a stale pointer among a kernel's arguments.
void Forecast::look_for_place() {
  const Entry& latest = entries_.back();
  for (const Touch& touch : latest.touches) {
    const auto& returns = touch.life->returns;
    const auto earlier = std::ranges::find(returns, latest.kind, &std::pair<uint64_t, uint64_t>::first);
    if (earlier == returns.end() || !is_unexpected_anchor(*touch.life)) continue;
    const uint64_t period = now_ - earlier->second;
    if (period >= entries_.size()) continue;
    const uint64_t proposed = std::exchange(proposed_period_, period);
    if (std::max(period, proposed) - std::min(period, proposed) > period / 16) break;
    place_ = earlier->second;
    contradictions_ = strangers_ = 0;
    proposed_period_ = 0;
    ++epoch_;
    return;
  }
  if (place_ == 0 || contradictions_ <= kMostContradictions) return;
  place_ = 0;
  ++epoch_;
}

void Forecast::find_successors() {
  const std::vector<Touch>& earlier = at(place_).touches;
  auto predecessor = earlier.begin();
  for (const Touch& touch : entries_.back().touches) {
    if (touch.life->born != now_) continue;
    predecessor = std::find_if(predecessor, earlier.end(), [&](const Touch& one) {
      return one.life->born == place_ && one.what != What::end;
    });
    if (predecessor == earlier.end()) return;
    predecessor++->life->successor = touch.life->buffer.id;
  }
}

// Null for one that was born before the place, and of which nothing is left.
const Forecast::Life* Forecast::stand_in_for(const Life& life) const {
  if (life.born > place_) return &life;
  if (const auto successor = alive_.find(life.successor); successor != alive_.end())
    return successor->second.get();
  return life.has_ended ? nullptr : &life;
}

// What a touch comes to in the walk under way: the first use of a buffer that has ended is a birth.
std::optional<What> Forecast::play(const Life& life, What what) const {
  const bool was_flipped = life.flipped_in_walk == walks_;
  const bool is_alive = life.has_ended == was_flipped;
  if (what == What::end && !is_alive) return std::nullopt;
  if (what == What::end || !is_alive) life.flipped_in_walk = was_flipped ? 0 : walks_;
  return is_alive ? what : What::birth;
}

void Forecast::for_each_event(uint32_t horizon, FunctionRef<void(const Event&)> visit) const {
  if (place_ == 0) return;
  ++walks_;
  for (uint64_t time = place_; time <= std::min(now_, place_ + horizon); ++time) {
    for (const Touch& touch : at(time).touches) {
      const Life* life = time > place_ || touch.what == What::end ? stand_in_for(*touch.life) : nullptr;
      if (life == nullptr) continue;
      if (const auto what = play(*life, touch.what))
        visit({static_cast<uint32_t>(time - place_), *what, life->buffer.offset, life->buffer.bytes});
    }
  }
}

}  // namespace vramguard::vmm
