#pragma once

#include "common/immovable.hpp"
#include "shim/accounts/growth.hpp"

namespace vramguard {

/// Follows the tensors in PyTorch's cache, which the driver never sees: their sum for the demand, and for a
/// while their Python stacks, to find the line that keeps them. Safe to use from any thread.
///
/// Reading a stack for each tensor takes time. So it rests once the least that the tensors take has stopped
/// rising, and starts again if that rises. Without a record it begins at rest. Under `vramguard fit` it never
/// rests, and gives each tensor a site in the record.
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

  /// Whether it is reading the stacks of the device's tensors.
  bool is_awake(CUdevice device);

  /// How many stacks and blocks it remembers.
  size_t entries(CUdevice device);

 private:
  // In tensors. The windows double in length from the first until they are full.
  static constexpr uint64_t kFirstWindow = 256;
  static constexpr uint64_t kFullWindow = 16384;
  static constexpr uint64_t kLeastPatience = 4 * kFullWindow;
  static constexpr uint64_t kMostPatience = 64 * kFullWindow;

  static constexpr size_t kMostMakers = 65536;
  static constexpr size_t kMostIdleOwners = 65536;

  /// The live tensors that one stack made.
  struct Maker {
    uint64_t bytes = 0;
    uint64_t count = 0;
    uint64_t highest_bytes = 0;
    std::unique_ptr<record::Trend> trend;  // Null until it has risen twice.
    record::TensorBlock* in_record = nullptr;
  };

  struct alignas(64) Device {
    void end_window();

    // At rest, a tensor touches only these, which on x86-64 fill one cache line.
    std::mutex mutex;
    uint64_t in_use = 0;
    uint64_t floor = UINT64_MAX;  // The least `in_use` in the present window.
    uint32_t left_in_window = kFirstWindow;
    bool has_in_use = false;
    bool is_awake = false;

    uint64_t window_ends_at = kFirstWindow;
    uint64_t patience = kLeastPatience;
    uint64_t rests_at = 0;
    uint64_t highest_floor = 0;
    std::unordered_map<uint64_t, Maker> makers;                // By the stack's fingerprint, or its site.
    std::unordered_map<uint64_t, std::vector<Maker*>> owners;  // By block, or by size.
  };

  const Site* site_here(CUdevice device);
  void follow(CUdevice device, uint64_t before, const void* block, std::unique_lock<std::mutex>& lock);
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
