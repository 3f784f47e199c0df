#include "shim/warp/messages.hpp"

namespace vramguard::warp {
namespace {

std::string need_of(const Shortfall& shortfall) {
  if (shortfall.is_for_graph())
    return "at least " + format_size(shortfall.bytes) + " for the graph's allocations";
  if (shortfall.driver_call != nullptr) return formatted("room for its kernels ({})", shortfall.driver_call);
  return "at least " + format_size(shortfall.bytes);
}

bool is_power_of_ten(uint64_t count) {
  while (count % 10 == 0) count /= 10;
  return count == 1;
}

}  // namespace

Failure report_failure(Core& core, const std::string& native, const Shortfall& shortfall,
                       const char* damage) {
  const DeviceState state = shortfall.site != nullptr ? core.failures.keep_report(shortfall) : DeviceState{};
  // Programs look for Warp's own words.
  const std::string need =
      role_of(native) == Role::allocator
          ? formatted("Failed to allocate {} bytes on device 'cuda:{}': the array needs {}", shortfall.bytes,
                      shortfall.device, format_size(shortfall.bytes))
          : formatted("{} needs {} on cuda:{}", native, need_of(shortfall), shortfall.device);
  std::string message =
      formatted("{}; {} are free.\n  This process holds {}.\n  {}", need, format_size(state.free_bytes),
                describe_holders(core.accounts.books().sites, shortfall.device, state),
                describe_way_out(shortfall, state, ""));
  if (shortfall.is_for_graph()) message += "\n  The same work without a graph may need far less.";
  if (!shortfall.why_no_loan.empty()) message += " No host memory was lent: " + shortfall.why_no_loan + ".";
  if (damage != nullptr) message += std::string("\n  ") + damage;
  return {.native = native,
          .message = std::move(message),
          .needed_bytes = shortfall.bytes,
          .free_bytes = state.free_bytes,
          .device = shortfall.device,
          .may_retry = !shortfall.injected && !core.captures.any()};
}

Failure report_impossible_request(const std::string& native, uint64_t bytes, const char* damage) {
  std::string message = formatted(
      "{} asked for {}, which no machine has. That is a bad argument, not a full device: a count is zero, "
      "negative or too large for Warp.",
      native, format_size(bytes));
  if (damage != nullptr) message += std::string("\n  ") + damage;
  return {Failure::Cause::bad_argument, native, std::move(message)};
}

void announce_loan(Wrapper& wrapper, const NativeScope& call) {
  // A loop on a full device borrows at every step. After ten calls only round counts are worth a warning.
  const uint64_t count = ++wrapper.calls_on_loan;
  const LogLevel level = count <= 10 || is_power_of_ten(count) ? LogLevel::warn : LogLevel::info;
  if (!config().log.wants(level)) return;

  uint64_t kept = 0;
  for (const auto& buffer : call.taken) kept += buffer.place == Place::loan ? buffer.bytes : 0;
  std::string message =
      formatted("the device is full: {} ran on a loan of {} of host memory, which is slower", wrapper.name,
                format_size(call.borrowed));
  if (kept > 0) message += formatted("; {} stays on loan until Warp frees it", format_size(kept));
  if (count >= 10) message += formatted(" (call {} on loan; VRAMGUARD_LOG=info shows each)", count);
  config().log.write(level, message);
}

}  // namespace vramguard::warp
