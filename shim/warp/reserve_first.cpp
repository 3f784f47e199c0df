#include "shim/warp/reserve_first.hpp"

#include "shim/warp/rehearsal.hpp"

namespace vramguard::warp {

void ReserveFirst::plan(const CallFrame& frame, const Object& object) {
  context_ = object.context;
  if (const NeedsOf needs_of = wrapper_.function.needs) {
    needs_ = needs_of(Arguments(wrapper_.signature, frame), object);
  } else if (wrapper_.wants_spare) {
    needs_.spare = guess_spare(frame);
  }
}

[[gnu::hot]] bool ReserveFirst::reserve() {
  if (context_ == nullptr || wrapper_.warp.stream_of == nullptr ||
      (needs_.buffers.empty() && needs_.spare == 0 && needs_.growth == 0))
    return true;

  const InContext current(core_.driver, context_);
  CUstream stream = wrapper_.warp.stream_of(context_);
  if (stream == nullptr) stream = CU_STREAM_LEGACY;
  std::optional<RelaxedCapture> relaxed;
  if (core_.captures.any()) {
    was_captured_ = core_.driver.is_capturing(stream);
    if (was_captured_) return true;  // A reservation would add nodes, and prove nothing.
    relaxed.emplace(core_.driver);
  }
  const bool pooled = core_.driver.attribute(core_.locator.device_of(nullptr),
                                             CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0;
  native_.reservation.kind = pooled ? Kind::pool : Kind::plain;
  native_.reservation.stream = pooled ? stream : nullptr;
  // No loan makes room for kernels, and it is better to refuse the call than to have one fail to load.
  if (kernels_may_find_no_room())
    native_.why_not_lend = "its kernels have yet to be loaded, and the device has no room for them";
  if (!wrapper_.warp.is_audited || wrapper_.function.needs == nullptr) {
    reserve_guessed();
  } else if (!reserve_audited()) {
    return false;
  }
  if (kernels_may_find_no_room()) miniature_ = take(needs_.miniature.bytes, native_.shortfall).address;
  return !native_.shortfall;
}

// CUB's scratch for a pass over an array is a small share of that array.
size_t ReserveFirst::guess_spare(const CallFrame& frame) const {
  size_t largest = 0;
  for (const uint64_t pointer : wrapper_.signature.pointers_in(frame))
    largest = std::max(largest, core_.accounts.table.find(pointer).value_or(Allocation{}).bytes);
  return largest / 32 + 64 * kKiB;
}

bool ReserveFirst::reserve_audited() {
  std::optional<Shortfall>& refusal = native_.shortfall;
  // The native frees its old buffers first, so there is only a trial of the difference.
  if (needs_.growth > 0) {
    const Override not_used(native_.borrowed, native_.borrowed);
    if (const auto trial = take(needs_.growth, refusal); trial.address != 0)
      core_.ladder.release(trial.address, native_.reservation.stream);
  }
  for (const size_t bytes : needs_.buffers) {
    if (!refusal) native_.reservation.add(take(bytes, refusal));
  }
  if (!refusal) reserve_spare(refusal);
  return !refusal;
}

void ReserveFirst::reserve_guessed() {
  std::optional<Shortfall> ignored;
  {
    const Override may_go_unused(native_.why_not_lend, "the size is a guess");
    for (const size_t bytes : needs_.buffers) {
      if (!ignored) native_.reservation.add(take(bytes, ignored));
    }
  }
  reserve_spare(ignored);
}

[[gnu::hot]] void ReserveFirst::reserve_spare(std::optional<Shortfall>& refusal) {
  const Override not_used_yet(native_.borrowed, native_.borrowed);
  if (needs_.spare > 0) native_.reservation.set_spare(take(needs_.spare, refusal));
}

[[gnu::hot, gnu::noinline]] Reservation::Buffer ReserveFirst::take(size_t bytes,
                                                                   std::optional<Shortfall>& refusal) {
  return core_.ladder.reserve({.bytes = bytes,
                               .kind = native_.reservation.kind,
                               .stream = native_.reservation.stream,
                               .caller = VRAMGUARD_CALLER(),
                               .library = &wrapper_.warp.library,
                               .substitutable = true},
                              native_, refusal);
}

// Each context loads kernels for itself.
uint64_t ReserveFirst::kernels() const {
  return mix(needs_.miniature.kernels, reinterpret_cast<uintptr_t>(context_));
}

// Asking the driver what is free takes microseconds, which only a first call should pay.
bool ReserveFirst::kernels_may_find_no_room() const {
  return needs_.miniature.bytes > 0 && wrapper_.loaded_kernels_slot(kernels()).load() != kernels() &&
         Rehearsal::is_needed(core_.driver);
}

void ReserveFirst::finish(bool succeeded) {
  Reservation& reservation = native_.reservation;
  const auto release_buffer = [&](CUdeviceptr address) { core_.ladder.release(address, reservation.stream); };
  const size_t unused = reservation.release_planned(release_buffer);
  reservation.release_spare(release_buffer);
  if (!succeeded) return;
  if (needs_.miniature.bytes > 0 && !was_captured_) wrapper_.loaded_kernels_slot(kernels()).store(kernels());
  for (size_t i = 0; i < unused; ++i) core_.stats.count(Stat::unused);
}

}  // namespace vramguard::warp
