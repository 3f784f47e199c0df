#include "cli/render/trace.hpp"

#include <set>

#include "cli/render/origins.hpp"
#include "cli/render/protobuf.hpp"
#include "cli/render/site.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

using record::Event;
using record::EventType;
using Levels = std::array<uint64_t, record::kColumns>;

// The numbers of Perfetto's fields and values, by message.
constexpr uint32_t kPacket = 1;
namespace packet {
constexpr uint32_t kTime = 8, kSequence = 10, kEvent = 11, kInterned = 12, kFlags = 13, kTrack = 60;
constexpr uint64_t kStateCleared = 1, kNeedsState = 2;
}  // namespace packet
namespace track {
constexpr uint32_t kId = 1, kName = 2, kProcess = 3, kParent = 5, kCounter = 8;
constexpr uint32_t kPid = 1, kProcessName = 6, kUnit = 3;
constexpr uint64_t kBytes = 3;
}  // namespace track
namespace event {
constexpr uint32_t kArgument = 4, kType = 9, kNameId = 10, kTrack = 11, kValue = 30;
constexpr uint64_t kInstant = 3, kCounter = 4;
}  // namespace event
namespace argument {
constexpr uint32_t kNameId = 1, kNumber = 3, kPointer = 7, kTextId = 17;
}  // namespace argument
namespace interned {
constexpr uint32_t kEventName = 2, kArgumentName = 3, kArgumentText = 29, kId = 1, kText = 2;
}  // namespace interned

// Our own track numbers. A rank's tracks start with the columns of its timeline.
enum Track : uint8_t {
  kTotal = record::kColumns,
  kLimit,
  kProcess,
  kAllocations,
  kLoans,
  kFailures,
  kSpills,
  kTracks
};
enum Argument : uint8_t { kSize = 1, kAddress, kFree, kMoved, kSite, kStack };
constexpr std::array kArgumentNames{"bytes", "address", "free_bytes", "moved_bytes", "site", "stack"};

/// How an event is shown, in the order of `EventType`.
struct Look {
  const char* name;
  Track track;
  Argument address;
};
constexpr std::array<Look, 6> kLooks{{{"allocate", kAllocations, kAddress},
                                      {"free", kAllocations, kAddress},
                                      {"lend", kLoans, kAddress},
                                      {"repay", kLoans, kAddress},
                                      {"out of memory", kFailures, kFree},
                                      {"spill", kSpills, kMoved}}};

void apply(const Event& event, const record::Site* site, Levels& levels) {
  if (event.type == EventType::spill) levels[record::kSpilled] = event.bytes;
  if (site == nullptr) return;
  levels[site->track.column] += event.change();
  if (event.type == EventType::lend || event.type == EventType::repay)
    levels[record::kLent] += event.change();
}

class RankWriter {
 public:
  RankWriter(const Rank& rank, uint64_t number, std::string origin, OutputFile& out)
      : rank_(rank), number_(number), origin_(std::move(origin)), out_(out) {}

  void write(uint32_t pid, Symbols& symbols) {
    write_names(symbols);
    const std::string name = rank_.label + (run_.header.simulated != 0 ? ", simulated: " : ": ") +
                             printable(command_line(run_.command)) + " (" + origin_ + ")";
    const Message process = Message().add(track::kPid, pid).add(track::kProcessName, as_utf8(name));
    send(packet::kTrack, Message().add(track::kId, id_of(kProcess)).add(track::kProcess, process));
    if (!run_.history) return;

    const record::History& history = *run_.history;
    const uint64_t limit = limit_of(run_);
    if (limit > 0) count(kLimit, limit);
    Levels levels = history.events_lost > 0 ? write_outline(history) : Levels{};
    history.for_each_event([&](const Event& event) {
      const record::Site* site = run_.site_at(event.site);
      time_ = event.time;
      write_instant(event, site);
      apply(event, site, levels);
      show(levels);
    });
    time_ = history.end_time;  // Or the trace would end with its last event.
    count(kTotal, total_);
  }

 private:
  uint64_t id_of(size_t own) const { return number_ * kTracks + own; }

  void send(uint32_t field, const Message& content, uint64_t flags = packet::kNeedsState) {
    packet_.clear().add(packet::kTime, rank_.start + time_).add(packet::kSequence, number_);
    packet_.add(packet::kFlags, flags).add(field, content);
    out_.write(framed_.clear().add(kPacket, packet_).bytes());
  }

  void write_names(Symbols& symbols) {
    const auto entry = [](uint64_t id, std::string_view text) {
      return Message().add(interned::kId, id).add(interned::kText, as_utf8(text));
    };
    Message names;
    for (size_t i = 0; i < kLooks.size(); ++i) names.add(interned::kEventName, entry(i + 1, kLooks[i].name));
    for (size_t i = 0; i < kArgumentNames.size(); ++i)
      names.add(interned::kArgumentName, entry(i + 1, kArgumentNames[i]));
    send(packet::kInterned, names, packet::kStateCleared);
    for (const record::Site& site : run_.sites) {
      const SiteView view(site, symbols);
      names.clear().add(interned::kArgumentText, entry(site.offset, view.title()));
      send(packet::kInterned,
           names.add(interned::kArgumentText, entry(site.offset + 1, view.indented_stack())));
    }
  }

  /// A track is described at its first use, so that the trace has no empty ones.
  uint64_t use(size_t own) {
    if (std::exchange(is_described_[own], true)) return id_of(own);
    constexpr std::array kOwnNames{"all owners", "the limit", "",      "allocations",
                                   "loans",      "failures",  "spills"};
    Message description;
    description.add(track::kId, id_of(own)).add(track::kParent, id_of(kProcess));
    description.add(track::kName, own < kTotal ? as_utf8(names_[own]) : kOwnNames[own - kTotal]);
    if (own < kProcess) description.add(track::kCounter, Message().add(track::kUnit, track::kBytes));
    send(packet::kTrack, description);
    return id_of(own);
  }

  void count(size_t own, uint64_t bytes) {
    const uint64_t id = use(own);
    event_.clear().add(event::kType, event::kCounter).add(event::kTrack, id).add(event::kValue, bytes);
    send(packet::kEvent, event_);
  }

  void show(const Levels& levels) {
    uint64_t total = 0;
    for (size_t column = 0; column < levels.size(); ++column) {
      if (levels[column] != shown_[column]) count(column, shown_[column] = levels[column]);
      if (column >= record::kOtherOwners) total += levels[column];
    }
    if (total != total_) count(kTotal, total_ = total);
  }

  void write_instant(const Event& event, const record::Site* site) {
    const auto type = static_cast<size_t>(event.type);
    const Look& look = kLooks[type - 1];
    const uint64_t id = use(look.track);
    event_.clear().add(event::kType, event::kInstant).add(event::kTrack, id).add(event::kNameId, type);
    const auto add = [&](Argument name, uint32_t field, uint64_t value) {
      event_.add(event::kArgument, Message().add(argument::kNameId, name).add(field, value));
    };
    add(kSize, argument::kNumber, event.bytes);
    add(look.address, look.address == kAddress ? argument::kPointer : argument::kNumber, event.address);
    if (site != nullptr) {
      add(kSite, argument::kTextId, site->offset);
      add(kStack, argument::kTextId, site->offset + 1);
    }
    send(packet::kEvent, event_);
  }

  /// For the time whose events are lost. Returns the levels before the first that is kept.
  Levels write_outline(const record::History& history) {
    Levels changes{};
    uint64_t first = UINT64_MAX;
    history.for_each_event([&](const Event& event) {
      first = std::min(first, event.time);
      apply(event, run_.site_at(event.site), changes);
    });
    for (const record::Sample& sample : history.samples) {
      if (sample.time >= first) break;
      time_ = sample.time;
      show(sample.bytes);
    }
    Levels levels = shown_;
    for (size_t column = record::kLent; column < levels.size() && !history.samples.empty(); ++column) {
      const uint64_t level = history.samples.back().bytes[column] - changes[column];
      levels[column] = static_cast<int64_t>(level) > 0 ? level : 0;  // A running process is read over time.
    }
    return levels;
  }

  const Rank& rank_;
  const record::Run& run_ = *rank_.run;
  const uint64_t number_;
  const std::string origin_;
  OutputFile& out_;
  const std::array<std::string, record::kColumns> names_ = column_names(run_);
  std::array<bool, kTracks> is_described_{};
  uint64_t time_ = 0;
  Levels shown_{};
  uint64_t total_ = 0;
  Message event_, packet_, framed_;
};

}  // namespace

void write_trace(std::span<const Rank> ranks, Symbols& symbols, OutputFile& out) {
  // Perfetto would take equal pids, from different hosts or containers, for one process.
  constexpr uint32_t kAboveEveryPid = 1 << 22;
  std::set<uint32_t> pids;
  uint32_t number = 0;
  const bool is_mixed = !describe_mixture(ranks).empty();
  for (const Rank& rank : ranks) {
    const uint32_t pid = rank.run->header.pid;
    ++number;
    RankWriter(rank, number, label_origin(*rank.run, is_mixed), out)
        .write(pids.insert(pid).second ? pid : kAboveEveryPid + number, symbols);
  }
}

}  // namespace vramguard::cli
