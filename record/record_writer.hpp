#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "common/function_ref.hpp"
#include "common/log.hpp"
#include "record/demand_format.hpp"
#include "record/frame.hpp"
#include "record/spill_cost.hpp"
#include "record/this_run.hpp"
#include "record/timeline.hpp"

namespace vramguard::record {

/// Owns the mapping of this process's record, and appends to it.
///
/// The record is readable at every moment, so it needs no closing. Blocks never move, so pointers to them
/// stay valid. Safe to use from any thread; a forked child must make its own.
class Writer {
 public:
  struct Options {
    std::string path;
    uint64_t events = 0;  ///< How many of the latest are kept.
    uint64_t rank = 0;
    Limits limits = {};
    std::string unread_python = {};
  };

  /// Both are null when the record is full, and the track also when there is no timeline.
  struct SiteBlocks {
    SiteBlock* figures = nullptr;
    TrackBlock* track = nullptr;
  };

  /// With no path or `/dev/null`, or with a warning if it cannot be written, the record lives in memory and
  /// has no timeline.
  Writer(const Options& options, const Log& log);
  ~Writer();

  Header& header() const { return *static_cast<Header*>(memory_); }

  DemandBlock& demand() const { return *demand_; }

  /// Empty if it has no file.
  const std::string& path() const { return path_; }

  /// False once the record is nearly full. The rest is kept for sites without a stack.
  bool has_room_for_stacks() const { return header().used.get() < kBlockBytes - kBlockBytes / 16; }

  Timeline* timeline() { return timeline_ ? &*timeline_ : nullptr; }

  /// The record as it is now. `while_locked` runs its argument with the side table locked.
  std::string snapshot(FunctionRef<void(FunctionRef<void()>)> while_locked);

  SiteBlocks add_site(SiteBlock site, std::string_view library, std::string_view native,
                      std::string_view holder, std::span<const Frame> stack);

  // Null when the record is full.
  GrowthBlock* add_growth(const GrowthBlock& growth);
  TensorBlock* add_tensors(const SiteBlock& site);

  /// Replaces what was stored before.
  void set_spill_cost(const SpillBlock& cost);

  /// Makes this the latest failure. A report that is too long is truncated.
  void add_failure(Failure failure, std::string_view report);

  std::optional<Failure> latest_failure();

  /// The latest failure, or null. It takes no lock, and so is safe in a signal handler.
  const Failure* peek_at_failure() const;

  /// Safe in a signal handler. Returns false if a crash has been noted already.
  bool note_crash(int signal) const {
    const bool is_first = crash_->signal.get() == 0;
    crash_->signal.set(static_cast<uint64_t>(signal));
    return is_first;
  }

  /// At the end of the process, in a signal handler too: gives the disk space that is unused back. The file
  /// keeps its length, so that what other threads and later handlers of `exit` add still has its place.
  void release_unused_space() const;

 private:
  char* at(size_t offset) const { return static_cast<char*>(memory_) + offset; }
  uint32_t append(BlockType type, std::string_view bytes);
  template <class Block>
  Block* block_at(uint32_t offset) const {
    return offset != 0 ? reinterpret_cast<Block*>(at(offset + sizeof(BlockStart))) : nullptr;
  }
  void open_file(const Options& options, const RunIdentity& run, const Log& log);
  uint32_t column_of(const SiteBlock& site, std::string_view holder);
  uint32_t text(std::string_view value);
  uint32_t frame(const Frame& value);

  std::string path_;
  void* memory_ = nullptr;
  size_t bytes_ = kBlockBytes;
  CrashBlock* crash_ = nullptr;
  DemandBlock* demand_ = nullptr;
  SpillBlock* spill_ = nullptr;
  uint32_t process_ = 0;
  std::optional<Timeline> timeline_;
  std::mutex mutex_;
  std::map<std::string_view, uint32_t> texts_;  // The keys lie in the record.
  std::map<std::tuple<uint32_t, uint32_t, uint64_t>, uint32_t> frames_;
  std::map<std::tuple<uint32_t, uint32_t, Kind>, uint32_t> owners_;  // Their columns.
};

}  // namespace vramguard::record
