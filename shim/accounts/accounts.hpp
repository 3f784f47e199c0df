// Who holds what.
#pragma once

#include "cuda/nvml.hpp"
#include "planner/host_floor.hpp"
#include "record/live_page.hpp"
#include "shim/accounts/graphs.hpp"
#include "shim/accounts/meters.hpp"
#include "shim/accounts/pools.hpp"
#include "shim/accounts/virtual_memory.hpp"
#include "shim/process/config.hpp"

namespace vramguard {

/// What this process has taken from one device.
struct Held {
  Tally tally;
  uint64_t pool_reserve = 0;
  uint64_t graph_reserve = 0;

  uint64_t idle_in_pools() const { return less_or_zero(pool_reserve, tally[Kind::pool]); }
  uint64_t reserves() const { return pool_reserve + graph_reserve; }
  uint64_t total() const { return tally.outright() + reserves(); }
  uint64_t with_pinned() const { return total() + tally.on_host; }
};

/// What the accounts need from the process.
struct Surroundings {
  const StackReaders& stacks;
  const Nvml& nvml;
  bool is_simulated = false;
  void (*on_news_for_exit)() = [] {};
  void (*on_failure)() = [] {};  ///< There is news for a crash too: a failure, or a record to note it in.
  bool (*is_known_function)(std::string_view) = [](std::string_view) { return true; };
  Sites::OnNewSite on_new_site = [](const Library& /*unused*/) {};
};

class Accounts {
 public:
  /// These are made at the first allocation, so a process that makes none leaves no file.
  struct Books {
    record::Writer record;
    Sites sites;
    LivePage live;

    Books(const Config& config, const Surroundings& surroundings, const record::Limits& limits);
  };

  Accounts(const Driver& driver, const Config& config, const Surroundings& surroundings)
      : surroundings(surroundings),
        pools(driver),
        floor(driver, config.settings, config.log),
        meters(table, config.log),
        driver_(driver),
        config_(config) {}

  Books& books() {
    Books* open = books_if_open();
    return open != nullptr ? *open : open_books();
  }
  Books* books_if_open() const { return open_books_.load(std::memory_order_acquire); }

  void note_failure(const Site& site, const record::Failure& failure, std::string_view report);

  /// One thread at a time.
  void note_spill(uint64_t spilled_bytes, uint64_t moved_bytes);

  /// Asks the driver for the reserves. It needs no context, but a relaxed capture mode.
  Held held(CUdevice device);

  /// Likewise. Nothing on a discrete device, or where the host's figures cannot be read.
  std::optional<HostRoom> host_room(CUdevice device) {
    return floor.applies(device) ? floor.room(held(device).with_pinned()) : std::nullopt;
  }

  const Surroundings surroundings;
  SideTable table;
  VirtualMemory virtual_memory{table};
  Graphs graphs{table};
  Pools pools;
  HostFloor floor;
  Meters meters;

 private:
  Books& open_books();

  const Driver& driver_;
  const Config& config_;
  std::mutex opening_;
  std::optional<Books> books_;
  std::atomic<Books*> open_books_{nullptr};
};

}  // namespace vramguard
