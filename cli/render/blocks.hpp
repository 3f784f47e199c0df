// One device's allocations as blocks that never overlap, for a viewer that draws an address space.
#pragma once

#include <algorithm>
#include <map>

#include "record/record_reader.hpp"

namespace vramguard::cli {

struct Block {
  uint64_t address;
  uint64_t bytes;
  const record::Site* site;
};

/// Replays a record's events, and keeps the blocks that are live.
class Blocks {
 public:
  /// Follows an event that allocates or frees. What has only a handle gets an address above all real ones.
  Block follow(const record::Event& event, const record::Site& site) {
    const std::pair key(event.address, event.site);
    Block block{event.address, event.bytes, &site};
    if (event.takes()) {
      if (!has_address(site)) {
        const auto spare = spare_.extract(block.bytes);
        block.address = spare ? spare.mapped() : invent_address(block.bytes);
      }
      return live_[key] = block;
    }
    const auto known = live_.extract(key);
    if (has_address(site)) return block;
    block.address = known ? known.mapped().address : invent_address(block.bytes);
    spare_.emplace(block.bytes, block.address);
    return block;
  }

  /// The blocks that are live after the last event. What a site held before the first event is one block.
  std::vector<Block> held(const record::Run& run, int32_t device) {
    std::vector<Block> blocks;
    std::map<const record::Site*, uint64_t> seen;
    for (const auto& [key, block] : std::exchange(live_, {})) {
      blocks.push_back(block);
      seen[block.site] += block.bytes;
    }
    // If the last events are cut off, the sites' figures are from a later time than the events.
    const bool is_cut = run.history && !run.history->has_last_event() && run.history->events_kept > 0;
    for (const record::Site& site : run.sites) {
      if (is_cut || site.device != device || site.place == Place::host || site.held_at_end() <= seen[&site])
        continue;
      const uint64_t bytes = site.held_at_end() - seen[&site];
      blocks.push_back({invent_address(bytes), bytes, &site});
    }
    std::ranges::sort(blocks, {}, &Block::address);
    return blocks;
  }

 private:
  static bool has_address(const record::Site& site) {
    return site.kind != Kind::vmm && site.kind != Kind::array && site.kind != Kind::graph;
  }

  uint64_t invent_address(uint64_t bytes) { return std::exchange(next_address_, next_address_ + bytes + 1); }

  std::map<std::pair<uint64_t, uint32_t>, Block> live_;  // By the event's address and site.
  std::multimap<uint64_t, uint64_t> spare_;              // Invented addresses, by their size.
  uint64_t next_address_ = uint64_t{1} << 48;
};

}  // namespace vramguard::cli
