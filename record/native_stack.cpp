#include "record/native_stack.hpp"

#include "common/hash.hpp"
#include "common/sizes.hpp"

namespace vramguard {
namespace {

constexpr size_t kMostFrames = 64;
constexpr uintptr_t kLargestFrame = 8 * kMiB;

/// aarch64 may sign a return address in its upper bits.
uintptr_t unsigned_address(uintptr_t word) { return word & ((uintptr_t{1} << 48) - 1); }

[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] uintptr_t word_at(const uintptr_t* place) {
  return *place;
}

/// The usual place goes first, since the frame's variables may hold a copy that an earlier call left there.
const uintptr_t* find_between(uintptr_t bottom, uintptr_t top, uintptr_t address, uintptr_t usual_place) {
  if (top <= bottom || top - bottom > kLargestFrame) return nullptr;  // Another stack, as a signal's.
  const auto holds_it = [&](uintptr_t at) {
    return unsigned_address(word_at(reinterpret_cast<const uintptr_t*>(at))) == address;
  };
  if (usual_place >= bottom && usual_place < top && holds_it(usual_place)) {
    return reinterpret_cast<const uintptr_t*>(usual_place);
  }
  for (uintptr_t at = top - sizeof(uintptr_t); at >= bottom; at -= sizeof(uintptr_t)) {
    if (holds_it(at)) return reinterpret_cast<const uintptr_t*>(at);
  }
  return nullptr;
}

const Library* library_at(uintptr_t address) { return &library_of(reinterpret_cast<const void*>(address)); }

}  // namespace

NativeStack::NativeStack(Caller caller)
    : caller_(caller), libraries_{library_at(caller.address)}, fingerprint_(mix(0, caller.address)) {}

NativeStack::NativeStack(Caller caller, const Unwinder& unwinder, const Library* interpreter)
    : NativeStack(caller) {
  // Nothing may throw inside the walk.
  slots_.reserve(kMostFrames);
  uintptr_t bottom = caller.stack_pointer;
  unwinder.walk([&](uintptr_t address, uintptr_t stack_pointer, uintptr_t usual_place) {
    if (stack_pointer <= caller.stack_pointer && slots_.empty()) return true;  // Still our own frames.
    const uintptr_t* place =
        address != 0 ? find_between(bottom, stack_pointer, unsigned_address(address), usual_place) : nullptr;
    if (place == nullptr) return false;
    if (interpreter != nullptr && interpreter->contains(reinterpret_cast<const void*>(address))) return false;
    slots_.push_back({place, word_at(place)});
    bottom = stack_pointer;
    return slots_.size() < kMostFrames;
  });
  slots_.shrink_to_fit();
  for (const Slot& slot : slots_) {
    libraries_.push_back(library_at(unsigned_address(slot.word)));
    fingerprint_ = mix(fingerprint_, unsigned_address(slot.word));
  }
}

bool NativeStack::is_current(Caller caller) const {
  // In order, since each return address fixes the size of the frame in which the next one lies.
  return caller.address == caller_.address && caller.stack_pointer == caller_.stack_pointer &&
         std::ranges::all_of(slots_, [](const Slot& slot) { return word_at(slot.place) == slot.word; });
}

uint64_t NativeStack::first_difference(Caller caller) const {
  if (caller.address != caller_.address || caller.stack_pointer != caller_.stack_pointer) return 0;
  const auto slot =
      std::ranges::find_if(slots_, [](const Slot& one) { return word_at(one.place) != one.word; });
  return slot != slots_.end() ? mix(reinterpret_cast<uintptr_t>(slot->place), word_at(slot->place)) : 0;
}

const Library& NativeStack::owner() const {
  const auto outside = std::ranges::find(libraries_, false, &Library::is_cuda_runtime);
  return outside != libraries_.end() ? **outside : *libraries_.front();
}

std::vector<Frame> NativeStack::frames(const Library* hidden) const {
  std::vector<Frame> frames;
  for (size_t i = 0; i < libraries_.size(); ++i) {
    const Library& library = *libraries_[i];
    const uintptr_t address = i == 0 ? caller_.address : unsigned_address(slots_[i - 1].word);
    if (&library != hidden)
      frames.push_back({library.path, "", library.path.empty() ? 0 : address - library.load_address});
  }
  return frames;
}

}  // namespace vramguard
