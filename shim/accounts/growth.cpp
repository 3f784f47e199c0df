#include "shim/accounts/growth.hpp"

#include <algorithm>
#include <bit>
#include <chrono>

#include "record/line_groups.hpp"

namespace vramguard {
namespace {

/// Word by word, since a snapshot may be reading it.
void store_growth(record::GrowthBlock& target, const record::GrowthBlock& block) {
  auto* counter = reinterpret_cast<record::Counter*>(&target);
  for (const uint64_t word : std::bit_cast<std::array<uint64_t, sizeof block / sizeof(uint64_t)>>(block))
    (counter++)->set(word);
}

void store_name(LiveFigures::Name& target, const std::string& name) {
  target = {};
  shortened(name).copy(target.data(), target.size() - 1);
}

}  // namespace

record::Trend::Rise Growth::rise_to(CUdevice device, uint64_t bytes, uint64_t count) const {
  const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  return {static_cast<uint64_t>(now), demand_.clock(), demand_.frees(), bytes, count, demand_.bytes(device)};
}

void Growth::note_rise(const Site& site) {
  const uint64_t bytes = site.bytes();
  const bool is_first = site.highest_bytes.get() == 0;  // Most sites never rise again, and need no trend.
  site.highest_bytes.set(bytes);
  const CUdevice device = site.figures->device;
  // PyTorch's cache grows at whichever line finds it empty. Its tensors show who keeps the memory.
  if (is_first || (site.is_pytorch_cache && demand_.knows_tensors(device))) return;
  std::unique_lock lock(mutex_);
  record::Trend& trend = trends_[&site];
  if (!trend.add(rise_to(device, bytes, site.figures->live_count.get()))) return;
  const record::Trend steady = trend;
  lock.unlock();
  show(reinterpret_cast<uintptr_t>(&site), site, steady);
}

void Growth::show(uint64_t key, const Site& site, const record::Trend& trend) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = shown_.try_emplace(key, Shown{&site});
  Shown& shown = entry->second;
  demand_.show_clock();
  record::GrowthBlock block = trend.describe(demand_.figures(site.figures->device));
  block.site = shown.site->figures->id;
  block.device = static_cast<uint64_t>(site.figures->device);
  if (is_new) shown.in_record = record_.add_growth(block);
  if (shown.in_record != nullptr) store_growth(*shown.in_record, block);
  show_live(key, *shown.site, block);
}

// The page has room for the fastest few.
void Growth::show_live(uint64_t key, const Site& site, const record::GrowthBlock& block) {
  auto index = static_cast<size_t>(std::ranges::find(live_keys_, key) - live_keys_.begin());
  if (index == live_keys_.size()) {
    const auto pace = [&](const LiveFigures::GrowingSite& one) {
      return one.growth.is_current(demand_.clock(), block.unix_ms) ? one.growth.bytes_per_second : 0;
    };
    LiveFigures::GrowingSite& slowest = *std::ranges::min_element(live_.growing, {}, pace);
    if (pace(slowest) > block.bytes_per_second) return;
    index = static_cast<size_t>(&slowest - live_.growing.data());
    live_keys_[index] = key;
    store_growth(slowest.growth, {});
    store_name(slowest.holder, site.holder);
    store_name(slowest.line, site.line);
    store_name(slowest.library_line, site.library_line);
  }
  store_growth(live_.growing[index].growth, block);
}

}  // namespace vramguard
