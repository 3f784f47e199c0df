#include "shim/accounts/accounts.hpp"

#include "common/first_allocation.hpp"
#include "planner/free_memory.hpp"
#include "shim/accounts/native_scope.hpp"
#include "shim/process/thread_state.hpp"

namespace vramguard {

Accounts::Books::Books(const Config& config, const Surroundings& surroundings, const record::Limits& limits)
    : record(
          {*expand_report_path(config.settings.report, static_cast<uint64_t>(getpid()), config.settings.rank),
           config.settings.report_events, config.settings.rank, limits, surroundings.stacks.python.unread()},
          config.log),
      sites(surroundings.stacks, record, surroundings.on_new_site),
      live(config.settings.rank, surroundings.is_simulated, limits) {
  record.header().simulated = surroundings.is_simulated ? 1 : 0;
  if (!record.path().empty()) surroundings.on_failure();
}

Accounts::Books& Accounts::open_books() {
  record::Limits limits{};
  const std::optional<Size>& limit = config_.settings.limit;
  for (size_t device = 0, total = 0; limit && device < limits.size(); ++device) {
    if (driver_.cuDeviceTotalMem(&total, static_cast<CUdevice>(device)) != CUDA_SUCCESS) break;
    limits[device] = limit->within(total);
  }
  const std::scoped_lock lock(opening_);
  if (books_) return *books_;
  if (vramguard_sweep_first_allocation != nullptr) vramguard_sweep_first_allocation();
  Books& books = books_.emplace(config_, surroundings, limits);
  table.publish_to(books.live->tallies, books.record.timeline(), &books.demand);
  open_books_.store(&books, std::memory_order_release);
  return books;
}

const Site& Accounts::site_of(Caller caller, CUdevice device, Kind kind) {
  const char* native = this_thread.native != nullptr ? this_thread.native->name : nullptr;
  return books().sites.here({caller, this_thread.allocating_for, native, device, kind, Place::device});
}

void Accounts::note_failure(const Site& site, const record::Failure& failure, std::string_view report) {
  Books& open = books();
  site.figures->failures.count();
  open.live->failures.count();
  // A graph counts from its instantiation on.
  open.demand.note_failure(failure.device, site.figures->kind == Kind::graph ? 0 : failure.asked_bytes);
  open.record.add_failure(failure, report);
  if (site.track == nullptr || open.record.timeline() == nullptr) return;
  table.while_locked(
      [&] { open.record.timeline()->add_failure(*site.track, failure.asked_bytes, failure.free_bytes); });
}

void Accounts::note_spill(uint64_t spilled_bytes, uint64_t moved_bytes) {
  Books& open = books();
  open.live->spilled_bytes.set(spilled_bytes);
  open.live->moved_bytes.set(moved_bytes);
  if (record::Timeline* timeline = open.record.timeline())
    table.while_locked([&] { timeline->add_spill(spilled_bytes, moved_bytes); });
}

Held Accounts::held(CUdevice device) {
  Held held{table.tally(device)};
  pools.with_pools(device, [&](auto known) { held.pool_reserve = measure_pools(driver_, known).reserved; });
  if (graphs.ever_had_any()) held.graph_reserve = measure_graphs(driver_, device).reserved;
  return held;
}

}  // namespace vramguard
