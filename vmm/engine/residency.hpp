#pragma once

#include <cuda.h>

#include <array>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

namespace vramguard::vmm {

class HostBlock;

/// An extent is a range of addresses that moves as a whole. Its client numbers it.
using ExtentId = size_t;
inline constexpr ExtentId kNoMoreExtents = SIZE_MAX;

/// The device memory of one extent. Zero is none.
using Frame = CUmemGenericAllocationHandle;

/// The host memory of one extent.
struct HostSlot {
  CUdeviceptr address = 0;           ///< Good for the host and for the device. Zero is no slot.
  const HostBlock* block = nullptr;  ///< One copy may not span two blocks.

  void* data() const { return reinterpret_cast<void*>(address); }
};

/// The lock of an engine, which its `Residency` owns.
using Lock = std::unique_lock<std::mutex>;

struct AddressRange {
  CUdeviceptr address = 0;
  size_t bytes = 0;
};

/// Some of an extent's bytes.
struct Part {
  size_t offset;
  size_t bytes;
};

/// Where an extent's data is. One whose copy is queued counts as having arrived.
enum class Tier : uint8_t { nowhere, device, host, store };

struct Extent {
  AddressRange range;
  Tier tier = Tier::nowhere;
  bool is_busy = false;            ///< A thread is working on it without the lock. Others wait.
  bool is_mapped_on_host = false;  ///< Its slot is mapped at its address.
  bool is_read_only =
      false;          ///< It is on the device, where a write would fault, and its slot still has its data.
  uint32_t pins = 0;  ///< While it has any, no client takes it off the device.
  uint64_t job = 0;   ///< The queued copy that is taking it to `tier`.
  uint64_t last_use = 0;
  Frame frame = 0;
  HostSlot slot;

  bool is_settled() const { return !is_busy && job == 0; }
  bool is_mapped() const { return tier == Tier::device || is_mapped_on_host; }
};

/// One extent on its way. Whoever has the move owns its frame and its slot, and may change them unlocked.
struct Move {
  ExtentId id;
  AddressRange range;
  Tier from;
  Frame frame;
  HostSlot slot;
  bool is_mapped_on_host;
  bool is_read_only;
  bool is_dead = false;          ///< Nothing in it will be read again, so it is not copied.
  std::vector<Part> parts = {};  ///< If there are any, only these are copied.

  void copy_only(std::vector<Part> live) {
    is_dead = live.empty();
    parts = std::move(live);
  }

  size_t bytes_to_copy() const;
};

/// Where each extent is, and the one state machine that takes it somewhere else. It makes no driver call.
///
///   settled --begin_*--> busy --mark_queued--> queued --end_*--> settled
///
/// It owns the lock of an engine, which every other method needs. That lock is never held across a driver
/// call or I/O: a thread begins its moves, works on them in `unlocked`, and ends them. A thread that waits
/// has no busy extent, so a wait always ends. Only an extent that has data, pins or a move has an entry.
class Residency {
 public:
  using Order = std::set<std::pair<uint64_t, ExtentId>>;

  explicit Residency(std::function<AddressRange(ExtentId)> range_of);

  Lock lock() const { return Lock(mutex_); }
  void notify() { changed_.notify_all(); }
  void wait(Lock& lock) { changed_.wait(lock); }

  template <class Condition>
  void wait(Lock& lock, Condition holds) {
    changed_.wait(lock, holds);
  }

  template <class Condition>
  bool wait_for(Lock& lock, std::chrono::milliseconds timeout, Condition holds) {
    return changed_.wait_for(lock, timeout, holds);
  }

  /// Waits for the next change. False, at once, if nobody is doing anything that could bring one.
  bool wait_for_progress(Lock& lock);

  /// Runs `work` without the lock, and returns its result.
  template <class Work>
  auto unlocked(Lock& lock, Work work) {
    ++under_way;
    lock.unlock();
    auto result = work();
    lock.lock();
    --under_way;
    notify();
    return result;
  }

  /// Makes no entry.
  const Extent& operator[](ExtentId id) const;

  /// Waits until no move of it is under way.
  const Extent& settled(Lock& lock, ExtentId id);

  /// The first entry at or after `id`, or `kNoMoreExtents`.
  ExtentId next(ExtentId id) const;

  /// The extents in a tier, coldest first.
  const Order& in(Tier tier) const { return orders_.at(static_cast<size_t>(tier)); }

  /// How many of the extents from `first` up to `end` are in `tier`, which is not nowhere.
  size_t count_in(Tier tier, ExtentId first, ExtentId end) const;

  void pin(ExtentId id);
  void unpin(ExtentId id);

  /// Says that an extent's data is in `tier`, and makes it the warmest there.
  void put(ExtentId id, Tier tier);

  // Each takes a settled extent. One that arrives from the store needs a slot to pass through.
  Move begin_arrival(ExtentId id, HostSlot slot = {});
  Move begin_departure(ExtentId id, HostSlot slot);

  /// For any other work on an extent, and for taking a queued move up again.
  Move begin_work(ExtentId id);

  void mark_queued(const Move& move, Tier to, uint64_t job);

  /// An extent whose departure is still queued has lost nothing yet, so it can stay. Returns whether it is on
  /// the device now, where it becomes the warmest.
  bool keep_on_device(ExtentId id);

  // The extent gets the move's frame if it ends on the device, and the move's slot if it ends on the host or
  // read-only.
  void end_arrival(const Move& move, bool has_arrived);
  void end_departure(const Move& move, bool has_left);
  void end_work(const Move& move, Tier tier);

  size_t resident() const { return resident_; }  ///< Extents that have device memory, or are about to.
  size_t peak_resident() const { return peak_resident_; }
  size_t leaving() const { return leaving_; }  ///< Of the resident ones, those on their way out.
  size_t pinned() const { return pinned_; }

  /// Extents that have a slot of their own: those on the host, and those whose departure has begun.
  size_t parked() const { return in(Tier::host).size() + unqueued_departures_; }

  uint64_t clock() const { return clock_; }  ///< Advances whenever an extent is put somewhere, or pinned.
  size_t entries() const { return extents_.size(); }

  /// Queued jobs and unlocked sections: what a waiter may hope for.
  size_t under_way = 0;

 private:
  Extent& entry(ExtentId id);
  void settle(const Move& move, Tier tier);
  void erase_if_unused(ExtentId id);

  const std::function<AddressRange(ExtentId)> range_of_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<ExtentId, Extent> extents_;
  std::array<Order, 4> orders_;
  uint64_t clock_ = 0;
  size_t resident_ = 0;
  size_t peak_resident_ = 0;
  size_t leaving_ = 0;
  size_t unqueued_departures_ = 0;
  size_t pinned_ = 0;
};

}  // namespace vramguard::vmm
