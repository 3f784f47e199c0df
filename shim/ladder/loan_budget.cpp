#include "shim/ladder/loan_budget.hpp"

#include <sys/sysinfo.h>

namespace vramguard {

HostMemory LoanBudget::host_memory() {
  const auto read = read_host_memory(config_.settings.sysroot);
  if (read) return *read;
  if (!warned_.exchange(true)) {
    config_.log.warn(read.error().message + "; loans are held to the kernel's count of unused memory");
  }
  struct sysinfo system{};
  sysinfo(&system);
  return {system.totalram * system.mem_unit, system.freeram * system.mem_unit, std::nullopt};
}

uint64_t LoanBudget::most_on_loan(const HostMemory& host, DefaultCap cap) const {
  const Settings& settings = config_.settings;
  return settings.loan_is_default && cap == DefaultCap::lifted ? UINT64_MAX : settings.loan.of(host.total);
}

bool LoanBudget::could_ever_take(uint64_t bytes, DefaultCap cap) {
  const HostMemory host = host_memory();
  return bytes <= most_on_loan(host, cap) && bytes <= host.room(config_.settings.host_floor, 0) + taken();
}

std::optional<Error> LoanBudget::take(uint64_t bytes, DefaultCap cap) {
  const Settings& settings = config_.settings;
  if (settings.loan.is_zero()) return Error{"VRAMGUARD_LOAN is 0; raise it to go on in host memory"};
  const HostMemory host = host_memory();
  const uint64_t most = most_on_loan(host, cap);

  uint64_t before = taken_.load();
  do {
    if (bytes > less_or_zero(most, before)) {
      return Error{"VRAMGUARD_LOAN is " + format_size(most) + "; raise it to go on in host memory"};
    }
    if (bytes > host.room(settings.host_floor, before)) {
      const uint64_t floor = host.floor(settings.host_floor);
      if (bytes <= less_or_zero(host.available, floor))
        return Error{"the cgroup's memory limit leaves no room"};
      return Error{"the host has " + format_size(host.available) +
                   " available, and VRAMGUARD_HOST_FLOOR keeps " + format_size(floor)};
    }
  } while (!taken_.compare_exchange_weak(before, before + bytes));
  return std::nullopt;
}

}  // namespace vramguard
