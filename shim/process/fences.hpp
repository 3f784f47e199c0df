#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "cuda/event.hpp"
#include "shim/process/captures.hpp"
#include "shim/process/locator.hpp"

namespace vramguard {

/// A stream, by what tells it from every other, even from a later one with the same handle.
struct StreamIdentity {
  CUcontext context = nullptr;
  uint64_t id = 0;  ///< Zero is no stream in particular.

  static StreamIdentity of(const Driver& driver, const Locator& locator, CUstream stream);
  auto operator<=>(const StreamIdentity&) const = default;
};

/// The device work that was queued before some moment. Reading it makes no driver call.
class Fence {
 public:
  /// As of the last `Fences::poll`.
  bool has_passed() const { return waiting_.load() == 0; }

  /// Whether the driver has refused to record it, so that waiting for it is of no use for now.
  bool is_stuck() const { return is_stuck_.load(); }

  /// Later work on `later` waits for it. Only for one that is on a stream.
  void precede(CUstream later) const {
    if (const auto event = event_.lock()) event->precede(later);
  }

  StreamIdentity stream;  ///< Where it covers one stream's work alone.
  bool is_on_legacy_stream = false;

 private:
  friend class Fences;
  std::atomic<size_t> waiting_{1};
  std::atomic<bool> is_stuck_{false};
  std::weak_ptr<Event> event_;
};
using FenceRef = std::shared_ptr<const Fence>;

/// Tells when memory that was freed is really out of use. It owns the events behind all fences, never
/// disturbs a capture, and never touches an event whose context has ended. Safe from any thread, and it makes
/// no driver call under its lock.
class Fences {
 public:
  /// While one exists, `unless_paused` runs nothing. It begins by waiting for what that is running.
  class Pause : Immovable {
   public:
    explicit Pause(Fences& fences);
    ~Pause() { --fences_.pauses_; }

   private:
    Fences& fences_;
  };

  Fences(const Driver& driver, Captures& captures, Locator& locator)
      : driver_(driver), captures_(captures), locator_(locator) {}

  /// Follows the work on a stream. Where no event can be recorded there, it follows all work.
  /// `is_callers` says that no other thread could begin to capture the stream meanwhile.
  FenceRef after(CUstream stream, bool is_callers = true);

  /// Follows the work in every context. It is recorded by a later `poll`, once no capture is under way.
  FenceRef after_all_work();

  /// Finds out which fences have passed, without waiting for any. With `may_wait`, it does wait for work that
  /// the driver has no event for.
  void poll(bool may_wait = false);

  /// For the use of a stream, an event or a context that another thread could be about to destroy.
  bool unless_paused(FunctionRef<void()> use);

  /// The active primary contexts, and those that were added.
  std::vector<CUcontext> contexts();
  void add_context(CUcontext context);

  /// `end` runs in a pause, and returns whether the context is gone.
  bool while_context_may_end(CUcontext context, FunctionRef<bool()> end);

 private:
  struct Mark {
    std::shared_ptr<Fence> fence;
    std::shared_ptr<Event> event;
  };

  /// Each stream's marks pass in order, so only the first of each is asked about.
  using Lanes = std::map<StreamIdentity, std::deque<Mark>>;

  void add(StreamIdentity lane, const Mark& mark);
  bool record_everywhere(std::span<const std::shared_ptr<Fence>> fences, bool may_wait);
  void record_deferred(bool may_wait);
  bool pass_first_mark(StreamIdentity lane);

  const Driver& driver_;
  Captures& captures_;
  Locator& locator_;
  std::atomic<bool> has_pending_{false};
  std::atomic<int> users_{0};
  std::atomic<int> pauses_{0};

  std::mutex mutex_;  // Guards the rest.
  Lanes lanes_;
  std::vector<std::shared_ptr<Fence>> deferred_;
  std::vector<CUcontext> added_contexts_;
};

}  // namespace vramguard
