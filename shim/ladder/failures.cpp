// The foot of the ladder: what is kept of a failure, and of the end of a context.
#include "common/poll.hpp"
#include "cuda/scopes.hpp"
#include "shim/ladder/ladder.hpp"
#include "shim/process/thread_state.hpp"

namespace vramguard {

void Ladder::fail(Shortfall shortfall) {
  const Library& library = *shortfall.site->library;
  this_thread.note_out_of_memory(library);
  if (log_.wants(LogLevel::debug)) {
    const std::string what =
        shortfall.driver_call != nullptr ? shortfall.driver_call : format_size(shortfall.bytes);
    log_.write(LogLevel::debug,
               library.name + " found cuda:" + std::to_string(shortfall.device) + " full: " + what);
  }
  NativeScope* native = this_thread.native;
  if (native == nullptr && this_thread.array_shortfall != nullptr) {
    *this_thread.array_shortfall = std::move(shortfall);
    return;
  }
  if (native == nullptr) {
    keep_report(shortfall);
    return;
  }
  // The guard makes the report, once it has cleaned up.
  const bool is_launch =
      shortfall.driver_call != nullptr && std::string_view(shortfall.driver_call).starts_with("cuLaunch");
  if (shortfall.driver_call != nullptr && !is_launch) native->lookup_failed = true;
  if (native->is_dry) return;  // It only follows from the first failure.
  native->run_dry();
  if (is_launch) --native->work_queued;
  for (const auto& buffer : native->taken) shortfall.bytes += buffer.bytes;
  if (!native->shortfall) native->shortfall = std::move(shortfall);
}

void Ladder::note_injection(CUdevice device, CUstream stream) {
  accounts.books().record.header().injected.count();
  tested_context_.store(locator.context_on(device, stream));
  accounts.surroundings.on_failure();  // A loan leaves no report, but a crash after one counts too.
}

uint64_t Ladder::usable_bytes(CUcontext context) {
  const RelaxedCapture relaxed(driver);
  const InContext current(driver, context);
  return reclaimer.free_memory(locator.device_of(nullptr)).usable();
}

Circumstances Ladder::keep_report(const Shortfall& shortfall) {
  const RelaxedCapture relaxed(driver);
  const InContext current(driver, shortfall.context);
  FreeMemory memory = shortfall.injected ? FreeMemory{} : reclaimer.free_memory(shortfall.device);
  // Admission has trimmed the pools. What is still idle there is gaps, which no graph can use.
  if (shortfall.is_for_graph() && config_.settings.memory_check) memory.idle_in_pools = 0;
  Circumstances then{measure_usage(driver, accounts, limit, shortfall.device, !shortfall.injected),
                     memory.usable(), memory.idle_in_pools + memory.idle_in_graphs,
                     measure_caches(accounts.books().sites, shortfall.device)};
  accounts.note_failure(*shortfall.site,
                        {.request = faults.requests(),
                         .site = shortfall.site->figures->id,
                         .asked_bytes = shortfall.bytes,
                         .free_bytes = then.free_bytes,
                         .device = shortfall.device},
                        describe_shortfall(accounts.books(), config_.settings, shortfall, then));
  accounts.surroundings.on_failure();
  // The program may handle this failure, but it cannot know of the floor, and an engine's error would not
  // name it.
  if (shortfall.at_floor && then.usage.host && !has_named_floor_.exchange(true)) {
    log_.warn("refused " + format_size(shortfall.bytes) + " on cuda:" + std::to_string(shortfall.device) +
              ", whose memory is the host's own. " + then.usage.host->describe(then.usage.limited.total));
  }
  return then;
}

void Ladder::note_lost_context(CUresult status) const {
  Accounts::Books* books = accounts.books_if_open();
  if (books != nullptr && ends_context(status)) books->record.header().context_error.set(status);
}

// A program may exit without ever waiting for the kernel that met its null buffer.
void Ladder::check_context() {
  CUcontext context = tested_context_.load();
  if (context == nullptr || accounts.books().record.path().empty() || captures.any()) return;
  const RelaxedCapture relaxed(driver);
  const InContext current(driver, context);
  poll_until(std::chrono::seconds(2), [&] {
    const CUresult status = driver.cuStreamQuery(CU_STREAM_LEGACY);
    note_lost_context(status);
    return status != CUDA_ERROR_NOT_READY;
  });
}

void Ladder::while_context_may_end(CUcontext context, FunctionRef<bool()> end) {
  if (tested_context_.load() == context) check_context();
  const auto end_past_lender = [&] { return lender.while_context_may_end(context, end); };
  if (!(spill != nullptr ? spill->while_context_may_end(context, end_past_lender) : end_past_lender()))
    return;
  locator.context_ended();
  accounts.table.remove_context(context);
  accounts.graphs.context_ended(context);
  tested_context_.compare_exchange_strong(context, nullptr);
}

}  // namespace vramguard
