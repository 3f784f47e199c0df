#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "common/function_ref.hpp"

namespace vramguard::vmm {

/// A tensor, or an allocation that is not known to be cut into tensors.
struct Buffer {
  uint64_t id;  ///< No other buffer ever has it.
  uint64_t offset;
  uint64_t bytes;
};

struct Operand {
  Buffer buffer;
  bool is_written = true;
};

/// Expects a program to do again what it did after it was last where it is now. Its memory is bounded.
///
/// From one step to the next a program's kernels and temporaries change with its shapes, but it comes back to
/// its long-lived buffers in the same order. Those *anchors* tell the place. Each temporary is taken for the
/// successor of the one that was first used at that place before.
class Forecast {
 public:
  /// Something that is expected to happen to a buffer.
  struct Event {
    enum class What : uint8_t { birth, read, write, end };

    uint32_t distance;  ///< In pieces of work from the latest, which is at zero.
    What what;
    uint64_t offset;  ///< Of one that is yet to be born, a guess: where its predecessor was.
    uint64_t bytes;
  };

  /// Of the work that is about to be submitted. `kind` is equal for launches of one kernel.
  void add(uint64_t kind, std::span<const Operand> operands);
  void end(uint64_t buffer);

  /// Visits the events of the next `horizon` pieces of work, or of one period if that is less, in order.
  void for_each_event(uint32_t horizon, FunctionRef<void(const Event&)> visit) const;

  /// How many pieces of work ago the program was last here. Zero while that is not known.
  uint64_t period() const { return place_ != 0 ? now_ - place_ : 0; }

  /// Counts work as the earlier period did, so it does not run ahead when a step has a few kernels more.
  uint64_t progress() const { return progress_; }

  /// Changes whenever the place is lost or found anew, which outdates all that was expected.
  uint64_t epoch() const { return epoch_; }

 private:
  struct Life {
    Buffer buffer;
    uint64_t born;
    uint64_t last_use = 0;
    uint64_t successor = 0;
    bool has_ended = false;
    std::vector<std::pair<uint64_t, uint64_t>> returns =
        {};                                // For each kind of work, when it last came back.
    mutable uint64_t flipped_in_walk = 0;  // In that walk, `has_ended` is to be read as its opposite.
  };

  struct Touch {
    std::shared_ptr<Life> life;
    Event::What what;
  };

  struct Entry {
    uint64_t kind;
    std::vector<Touch> touches;  // Its operands, and then the buffers that ended before the next work.

    bool uses(const Life& life) const;
  };

  const Entry& at(uint64_t time) const { return entries_[entries_.size() - 1 - (now_ - time)]; }
  bool is_returning(const Life& life) const;
  bool is_returning_anchor(const Life& life) const;
  bool is_unexpected_anchor(const Life& life) const;
  void follow();
  bool follow_anchors();
  void follow_kind();
  void look_for_place();
  void advance_to(uint64_t place);
  void find_successors();
  const Life* stand_in_for(const Life& life) const;
  std::optional<Event::What> play(const Life& life, Event::What what) const;

  std::deque<Entry> entries_;
  std::unordered_map<uint64_t, std::shared_ptr<Life>> alive_;
  uint64_t now_ = 0;
  uint64_t place_ = 0;  // The time of the earlier work that the latest corresponds to.
  uint64_t progress_ = 0;
  uint64_t epoch_ = 0;
  uint64_t latest_long_absence_ = 0;  // When it ended.
  uint64_t proposed_period_ = 0;      // By one anchor, until a second one agrees.
  uint32_t contradictions_ = 0;       // In a row.
  uint32_t strangers_ = 0;            // Pieces of work in a row that the earlier period did not have.
  mutable uint64_t walks_ = 0;
};

}  // namespace vramguard::vmm
