// The accounts of the process's device memory.
#pragma once

#include "cuda/nvml.hpp"
#include "planner/host_floor.hpp"
#include "record/live_page.hpp"
#include "shim/accounts/graphs.hpp"
#include "shim/accounts/meters.hpp"
#include "shim/accounts/pools.hpp"
#include "shim/accounts/quarantine.hpp"
#include "shim/accounts/tensors.hpp"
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

/// What the parts need from the process around them. The composition root fills it in, and tests use the
/// defaults.
struct Surroundings {
  const StackReaders& stacks;
  const Nvml& nvml;
  bool is_simulated = false;
  /// Called when there is something to print or record at exit.
  void (*on_news_for_exit)() = [] {};
  /// Called when there is also something to print or record at a crash: a failure, or a record file.
  void (*on_failure)() = [] {};
  bool (*is_known_function)(std::string_view) = [](std::string_view) { return true; };
  Sites::OnNewSite on_new_site = [](const Library& /*unused*/) {};
  /// Whether the library is an allocator of which spill is told each tensor from now on.
  bool (*hears_of_tensors)(const Library&) = [](const Library& /*unused*/) { return false; };
};

/// Owns everything that is known about who holds which memory. Each member has its own lock, so all are safe
/// to use from any thread.
class Accounts {
  const Driver& driver_;
  const Config& config_;

 public:
  /// The record, the page for `top`, and what writes to them. They are made at the first allocation, so a
  /// process that allocates nothing leaves no file.
  struct Books {
    record::Writer record;
    Sites sites;
    LivePage live;
    Demand demand{record, *live};
    Growth growth{demand, record, *live};
    Tensors tensors{demand, growth, sites, record};

    Books(const Config& config, const Surroundings& surroundings, const record::Limits& limits);
  };

  Accounts(const Driver& driver, const Config& config, const Surroundings& surroundings)
      : driver_(driver), config_(config), surroundings(surroundings) {}

  Books& books() {
    Books* open = books_if_open();
    return open != nullptr ? *open : open_books();
  }
  Books* books_if_open() const { return open_books_.load(std::memory_order_acquire); }

  /// The site of a driver call on this thread that takes device memory without being a `Request`.
  const Site& site_of(Caller caller, CUdevice device, Kind kind);

  /// Counts a failure at its site, and stores its report in the record.
  void note_failure(const Site& site, const record::Failure& failure, std::string_view report);

  /// Publishes spill's totals. Only one thread may call this at a time.
  void note_spill(uint64_t spilled_bytes, uint64_t moved_bytes);

  /// What the process holds on the device. It asks the driver for the reserves, which needs no context, but a
  /// relaxed capture mode.
  Held held(CUdevice device);

  /// What an integrated device can still take from the host. Empty on a discrete device, or if the host's
  /// figures cannot be read. Needs a relaxed capture mode.
  std::optional<HostRoom> host_room(CUdevice device) {
    return floor.applies(device) ? floor.room(held(device).with_pinned()) : std::nullopt;
  }

  const Surroundings surroundings;
  SideTable table;
  VirtualMemory virtual_memory{table};
  Graphs graphs{table};
  Pools pools{driver_};
  HostFloor floor{driver_, config_.settings, config_.log};
  Meters meters{table, config_.log};
  Quarantine quarantine;

 private:
  Books& open_books();

  std::mutex opening_;
  std::optional<Books> books_;
  std::atomic<Books*> open_books_{nullptr};
};

}  // namespace vramguard
