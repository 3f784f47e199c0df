// One device's allocations as blocks that never overlap, for a viewer that draws an address space.
#pragma once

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
  Block follow(const record::Event& event, const record::Site& site);

  /// The blocks that are live after the last event. What a site held before the first event is one block.
  std::vector<Block> held(const record::Run& run, int32_t device);

 private:
  uint64_t invent_address(uint64_t bytes);

  std::map<std::pair<uint64_t, uint32_t>, Block> live_;  // By the event's address and site.
  std::multimap<uint64_t, uint64_t> spare_;              // Invented addresses, by their size.
  uint64_t next_address_ = uint64_t{1} << 48;
};

}  // namespace vramguard::cli
