#pragma once

#include "common/immovable.hpp"
#include "shim/accounts/growth.hpp"

namespace vramguard {

/// Follows the tensors in PyTorch's cache, which the driver never sees: their sum for the demand, and for a
/// while their Python stacks, to find the line that keeps them. Safe to use from any thread.
///
/// Reading a stack for each tensor takes time. So it rests once the least that the tensors take has stopped
/// rising, and starts again if that rises. Under `vramguard fit` it never rests, and gives each tensor a site
/// in the record.
class Tensors : Immovable {
 public:
  Tensors(Demand& demand, Growth& growth, Sites& sites, record::Writer& record);
  ~Tensors();

  /// The process's own. Null before its first allocation, and so in a forked child that only frees.
  static Tensors* of_this_process();

  /// Names the library that the tensors' sites belong to.
  void note_allocator(const Library& library) { allocator_.store(&library, std::memory_order_relaxed); }

  /// After `block` has been handed out or taken back. `in_use` is what all tensors on the device take now.
  /// Where `block` is null, a free is taken to be of the latest tensor of that size.
  void note_change(CUdevice device, uint64_t in_use, const void* block);

 private:
  static constexpr uint64_t kTensorsInWindow = 16384;
  static constexpr uint64_t kLeastPatience = 4 * kTensorsInWindow;
  static constexpr uint64_t kMostPatience = 64 * kTensorsInWindow;

  /// The live tensors that one stack made.
  struct Maker {
    uint64_t bytes = 0;
    uint64_t count = 0;
    uint64_t highest_bytes = 0;
    std::unique_ptr<record::Trend> trend;  // Null until it has risen twice.
    record::TensorBlock* in_record = nullptr;
  };

  struct Device {
    bool is_awake() const { return made < rests_at; }
    void watch_floor();

    std::mutex mutex;
    std::optional<uint64_t> in_use;
    uint64_t made = 0;
    uint64_t patience = kLeastPatience;
    uint64_t rests_at = kLeastPatience;
    uint64_t floor = UINT64_MAX;  // The least `in_use` in the present window.
    uint64_t highest_floor = 0;
    std::unordered_map<uint64_t, Maker> makers;                // By the stack's fingerprint, or its site.
    std::unordered_map<uint64_t, std::vector<Maker*>> owners;  // By block, or by size.
  };

  const Site* site_here(CUdevice device);
  void add(CUdevice device, uint64_t key, uint64_t bytes, std::unique_lock<std::mutex>& lock);
  void remove(CUdevice device, uint64_t key, uint64_t bytes);
  void set_bytes(CUdevice device, Maker& maker, uint64_t bytes);

  Demand& demand_;
  Growth& growth_;
  Sites& sites_;
  record::Writer& record_;
  const bool records_sites_;
  std::atomic<const Library*> allocator_{nullptr};
  std::array<Device, kMostDevices> devices_;
};

}  // namespace vramguard
