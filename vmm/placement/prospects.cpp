#include "vmm/placement/prospects.hpp"

namespace vramguard::vmm {
namespace {

/// Bounds the time that a plan takes. What lies further ahead counts as never.
constexpr uint64_t kLongestHorizon = 4096;

/// Against copying a whole extent one way.
constexpr float kPriceOfMapping = 0.25F;

/// What a copy costs more for each extent that is due back at about the same time. That spreads the copies
/// over a step, and so under its kernels.
constexpr float kPriceOfCrowding = 0.2F;

// As shares of the horizon: the least that a victim has been idle, and the most that is ever asked for.
constexpr float kLeastRest = 0.015F;
constexpr float kMostRest = 0.3F;

/// What a victim is still worth if it was used so lately that the link would have to wait for it.
constexpr float kWorthWithoutRest = 0.1F;

/// Puts a victim that the device may still be using behind all others.
constexpr float kWorthWhileBusy = 1e-6F;

}  // namespace

Prospects::Prospects(const Forecast& forecast, uint64_t extent_bytes, size_t extents)
    : extent_bytes_(extent_bytes),
      start_(forecast.progress()),
      horizon_(std::min(forecast.period(), kLongestHorizon)),
      tracks_(extents) {
  using What = Forecast::Event::What;
  forecast.for_each_event(static_cast<uint32_t>(horizon_), [&](const Forecast::Event& event) {
    const uint64_t time = start_ + event.distance;
    const int32_t sign = event.what == What::birth ? 1 : event.what == What::end ? -1 : 0;
    for_each_extent(extent_bytes, event.offset, event.bytes, [&](uint32_t extent, uint64_t bytes) {
      if (extent >= extents) return;
      changes_.push_back({time, extent, sign * static_cast<int32_t>(bytes), sign >= 0});
      Track& track = tracks_[extent];
      track.changes = track.changes || event.what != What::read;
      if (sign >= 0) track.uses.push_back(time);
    });
  });
}

bool Prospects::is_only_read(uint32_t extent) const {
  return extent < tracks_.size() && !tracks_[extent].changes && !tracks_[extent].uses.empty();
}

// In the next period, if need be. Null for an extent with no use at all.
const Prospects::Track* Prospects::find_next_use(uint32_t extent, uint64_t time) const {
  if (extent >= tracks_.size() || tracks_[extent].uses.empty()) return nullptr;
  const Track& track = tracks_[extent];
  if (track.asked_at <= time && time <= track.next) return &track;
  const auto use = std::ranges::lower_bound(track.uses, time);
  track.asked_at = time;
  track.next = use != track.uses.end() ? *use : std::max(track.uses.front() + horizon_, time + 1);
  track.phase = static_cast<uint32_t>((track.next - start_) * bookings_.size() / horizon_ % bookings_.size());
  return &track;
}

void Prospects::book_return(uint32_t extent, uint64_t time, int64_t bytes) {
  if (const Track* track = find_next_use(extent, time)) {
    float& booked = bookings_[track->phase];
    booked = std::max(0.0F, booked + static_cast<float>(bytes) / static_cast<float>(extent_bytes_));
  }
}

uint64_t Prospects::least_rest() const {
  return 1 +
         static_cast<uint64_t>(kLeastRest * static_cast<float>(horizon_ > 0 ? horizon_ : kLongestHorizon));
}

std::optional<uint32_t> Prospects::best_to_lose(std::span<const Occupancy> extents, const Past& past,
                                                uint64_t time) const {
  const auto since = [&](uint64_t earlier) { return static_cast<float>(time - std::min(time, earlier)); };
  const auto span = static_cast<float>(horizon_ > 0 ? horizon_ : kLongestHorizon);
  const auto least = static_cast<float>(least_rest());
  const float rest = std::max(least, std::min(since(past.a_few_returns_ago()), kMostRest * span));
  std::optional<uint32_t> loser;
  float best = 0;
  for (uint32_t extent = 0; extent < extents.size(); ++extent) {
    const Occupancy& state = extents[extent];
    if (!state.on_device || state.is_held) continue;
    const float idle = since(past.last_use(extent));
    const Track* track = find_next_use(extent, time);
    const float away = track != nullptr ? static_cast<float>(track->next - time) : 2 * span + idle;
    // One that is only read is copied out once, and from then on only in.
    const float copies = static_cast<float>((is_only_read(extent) ? 1 : 2) * state.live_bytes) /
                         static_cast<float>(extent_bytes_);
    const float crowding = track != nullptr ? kPriceOfCrowding * bookings_[track->phase] : 0;
    float worth = away / (kPriceOfMapping + copies * (1 + crowding));
    if (idle < least) {
      worth *= kWorthWhileBusy * idle;
    } else if (state.live_bytes > 0 && idle < rest) {
      worth *= kWorthWithoutRest + (1 - kWorthWithoutRest) * idle / rest;
    }
    if (worth <= best) continue;
    best = worth;
    loser = extent;
  }
  return loser;
}

}  // namespace vramguard::vmm
