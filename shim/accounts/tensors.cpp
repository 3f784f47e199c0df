#include "shim/accounts/tensors.hpp"

#include "common/hash.hpp"
#include "common/process_local.hpp"
#include "common/settings.hpp"
#include "common/sizes.hpp"

namespace vramguard {
namespace {

constinit ProcessLocal<std::atomic<Tensors*>> own_tensors;

}  // namespace

Tensors::Tensors(Demand& demand, Growth& growth, Sites& sites, record::Writer& record)
    : demand_(demand),
      growth_(growth),
      sites_(sites),
      record_(record),
      records_sites_(!environment_value(record::kFitVariable).empty()) {
  for (Device& state : devices_) {
    state.rests_at = records_sites_ ? UINT64_MAX : record.path().empty() ? 0 : kLeastPatience;
    state.is_awake = state.rests_at > 0;
  }
  own_tensors->store(this);
}

Tensors::~Tensors() {
  if (auto* own = own_tensors.peek()) own->store(nullptr);
}

[[gnu::hot]] Tensors* Tensors::of_this_process() {
  const auto* own = own_tensors.peek();
  return own != nullptr ? own->load(std::memory_order_acquire) : nullptr;
}

[[gnu::cold, gnu::noinline]] void Tensors::Device::end_window() {
  const uint64_t made = window_ends_at;
  const uint64_t next_window = std::min(made, kFullWindow);
  const bool has_risen = floor >= highest_floor + kMiB;
  if (made <= kFullWindow) {
    // So short a window may lie within one step, and its floor is no standard for any but the next.
    if (has_risen) rests_at = std::max(rests_at, made + next_window);
    highest_floor = floor;
  } else if (has_risen) {
    // Each waking lasts longer than the one before, so that it comes to span many steps, however long they
    // are.
    if (!is_awake) patience = std::min(2 * patience, kMostPatience);
    rests_at = std::max(rests_at, made + patience);
    highest_floor = floor;
  }
  floor = UINT64_MAX;
  window_ends_at += next_window;
  left_in_window = static_cast<uint32_t>(next_window);
  is_awake = made < rests_at;
  if (is_awake || makers.empty()) return;
  owners.clear();
  makers.clear();
}

/// It may call the loader, so no lock may be held.
[[gnu::noinline]] const Site* Tensors::site_here(CUdevice device) {
  const Library* allocator = allocator_.load(std::memory_order_relaxed);
  if (allocator == nullptr) return nullptr;
  return &sites_.here({VRAMGUARD_CALLER(), allocator, nullptr, device, Kind::plain, Place::device});
}

void Tensors::set_bytes(CUdevice device, Maker& maker, uint64_t bytes) {
  maker.bytes = bytes;
  record::TensorBlock* stored = maker.in_record;
  if (stored == nullptr) return;
  if (const uint64_t peak = demand_.figures(device).peak_clock.get(); stored->peak_clock.get() != peak) {
    stored->bytes_at_peak.set(stored->bytes.get());
    stored->peak_clock.set(peak);
  }
  stored->bytes.set(bytes);
  stored->own_peak.set(std::max(stored->own_peak.get(), bytes));
}

void Tensors::remove(CUdevice device, uint64_t key, uint64_t bytes) {
  auto& owners = devices_[index_of(device)].owners;
  const auto entry = owners.find(key);
  if (entry == owners.end() || entry->second.empty()) return;  // It was made while this rested.
  Maker& maker = *entry->second.back();
  entry->second.pop_back();
  // The entry is worth keeping, since the cache will hand the same block out again, unless shapes keep
  // changing.
  if (entry->second.empty() && owners.size() > kMostIdleOwners) owners.erase(entry);
  set_bytes(device, maker, less_or_zero(maker.bytes, bytes));
  --maker.count;
}

void Tensors::add(CUdevice device, uint64_t key, uint64_t bytes, std::unique_lock<std::mutex>& lock) {
  const Site* site = nullptr;
  if (records_sites_) {
    lock.unlock();
    site = site_here(device);
    lock.lock();
  }
  Device& state = devices_[index_of(device)];
  const uint64_t stack = site != nullptr ? reinterpret_cast<uintptr_t>(site) : sites_.python().fingerprint();
  if (state.makers.size() >= kMostMakers && !state.makers.contains(stack)) return;
  const auto [entry, is_new] = state.makers.try_emplace(stack);
  Maker& maker = entry->second;
  if (is_new && site != nullptr) maker.in_record = record_.add_tensors(*site->figures);
  state.owners[key].push_back(&maker);
  set_bytes(device, maker, maker.bytes + bytes);
  ++maker.count;

  if (maker.bytes <= maker.highest_bytes || std::exchange(maker.highest_bytes, maker.bytes) == 0) return;
  if (maker.trend == nullptr) maker.trend = std::make_unique<record::Trend>();
  if (!maker.trend->add(growth_.rise_to(device, maker.bytes, maker.count))) return;
  const record::Trend steady = *maker.trend;
  lock.unlock();
  if (site == nullptr) site = site_here(device);
  if (site != nullptr) growth_.show(mix(stack, static_cast<uint64_t>(device) + 1), *site, steady);
  lock.lock();
}

[[gnu::noinline]] void Tensors::follow(CUdevice device, uint64_t before, const void* block,
                                       std::unique_lock<std::mutex>& lock) {
  const uint64_t in_use = devices_[index_of(device)].in_use;
  const uint64_t bytes = in_use > before ? in_use - before : before - in_use;
  const uint64_t key = block != nullptr ? reinterpret_cast<uintptr_t>(block) : bytes;
  in_use > before ? add(device, key, bytes, lock) : remove(device, key, bytes);
}

[[gnu::hot]] void Tensors::note_change(CUdevice device, uint64_t in_use, const void* block) {
  Device& state = devices_[index_of(device)];
  std::unique_lock lock(state.mutex);
  const uint64_t before = std::exchange(state.in_use, in_use);
  const bool is_taken = in_use > before;
  state.floor = std::min(state.floor, in_use);
  if (is_taken && --state.left_in_window == 0) state.end_window();
  if (std::exchange(state.has_in_use, true) && state.is_awake) follow(device, before, block, lock);
  demand_.count_tensor(device, in_use, is_taken);  // Last, so that a new peak has this tensor in its site.
}

bool Tensors::is_awake(CUdevice device) {
  Device& state = devices_[index_of(device)];
  const std::scoped_lock lock(state.mutex);
  return state.is_awake;
}

size_t Tensors::entries(CUdevice device) {
  Device& state = devices_[index_of(device)];
  const std::scoped_lock lock(state.mutex);
  return state.makers.size() + state.owners.size();
}

}  // namespace vramguard
