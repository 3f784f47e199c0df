#include "shim/failures/failure_reporter.hpp"

#include "shim/accounts/native_scope.hpp"

namespace vramguard {

void FailureReporter::fail(Shortfall shortfall) {
  const Library& library = *shortfall.site->library;
  this_thread.note_out_of_memory(library);
  if (config.log.wants(LogLevel::debug)) {
    const std::string what =
        shortfall.driver_call != nullptr ? shortfall.driver_call : format_size(shortfall.bytes);
    config.log.write(LogLevel::debug,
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
  if (native->is_dry) return;  // Only the native's first failure is reported.
  native->run_dry();
  if (is_launch) --native->work_queued;
  for (const auto& buffer : native->taken) shortfall.bytes += buffer.bytes;
  if (!native->shortfall) native->shortfall = std::move(shortfall);
}

void FailureReporter::fail_call(const DriverCall& call, uint64_t graph_bytes, bool at_floor, bool injected) {
  const CUdevice device = locator.device_of(nullptr);
  fail({.bytes = graph_bytes,
        .device = device,
        .context = driver.current_context(),
        .site = &accounts.site_of(call.caller, device, graph_bytes > 0 ? Kind::graph : Kind::plain),
        .injected = injected,
        .driver_call = call.symbol,
        .at_floor = at_floor});
}

void FailureReporter::note_injection(CUdevice device, CUstream stream) {
  accounts.books().record.header().injected.count();
  injected_context_.store(locator.context_on(device, stream));
  accounts.surroundings.on_failure();  // Even if a loan absorbs the failure, a crash must be recorded.
}

DeviceState FailureReporter::keep_report(const Shortfall& shortfall) {
  const RelaxedCapture relaxed(driver);
  const InContext current(driver, shortfall.context);
  FreeMemory memory = shortfall.injected ? FreeMemory{} : reclaimer_.free_memory(shortfall.device);
  // Admission has trimmed the pools. What is still idle there is gaps, which no graph can use.
  if (shortfall.is_for_graph() && config.settings.memory_check) memory.idle_in_pools = 0;
  DeviceState state{measure_usage(driver, accounts, limit, shortfall.device, !shortfall.injected),
                    memory.usable(), memory.idle_in_pools + memory.idle_in_graphs,
                    measure_caches(accounts.books().sites, shortfall.device)};
  if (spill_ != nullptr) {
    state.spilled_bytes = spill_->bytes_on_host(shortfall.device);
    state.why_no_spill = shortfall.why_no_spill.empty()
                             ? spill_->why_no_help(shortfall.device, shortfall.site->figures->kind)
                             : shortfall.why_no_spill;
  }
  accounts.books().demand.note_room(shortfall.device, state.usage.room());
  accounts.note_failure(*shortfall.site,
                        {.request = faults.requests(),
                         .site = shortfall.site->figures->id,
                         .asked_bytes = shortfall.bytes,
                         .free_bytes = state.free_bytes,
                         .device = shortfall.device},
                        describe_shortfall(accounts.books(), config.settings, shortfall, state));
  accounts.surroundings.on_failure();
  // The program may handle this failure, but it cannot know of the floor, and an engine's error would not
  // name it.
  if (shortfall.at_floor && state.usage.host && !has_warned_of_floor_.exchange(true)) {
    config.log.warn("refused " + format_size(shortfall.bytes) +
                    " on cuda:" + std::to_string(shortfall.device) + ", whose memory is the host's own. " +
                    state.usage.host->describe(state.usage.limited.total));
  }
  return state;
}

void FailureReporter::note_if_context_lost(CUresult status) const {
  Accounts::Books* books = accounts.books_if_open();
  if (books != nullptr && ends_context(status)) books->record.header().context_error.set(status);
}

void FailureReporter::check_injected_context() {
  CUcontext context = injected_context_.load();
  if (context == nullptr || accounts.books().record.path().empty() || captures.any()) return;
  const RelaxedCapture relaxed(driver);
  const InContext current(driver, context);
  poll_until(std::chrono::seconds(2), [&] {
    const CUresult status = driver.cuStreamQuery(CU_STREAM_LEGACY);
    note_if_context_lost(status);
    return status != CUDA_ERROR_NOT_READY;
  });
}

bool FailureReporter::while_context_may_end(CUcontext context, FunctionRef<bool()> end) {
  if (injected_context_.load() == context) check_injected_context();
  if (!end()) return false;
  injected_context_.compare_exchange_strong(context, nullptr);
  return true;
}

}  // namespace vramguard
