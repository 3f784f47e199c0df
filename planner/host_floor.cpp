#include "planner/host_floor.hpp"

#include "common/format.hpp"
#include "common/poll.hpp"

namespace vramguard {

/// Another's claim lasts as long as its allocation, which for most of a machine's RAM is several seconds.
constexpr std::chrono::seconds kTimeout{20};

unsigned HostRoom::safe_percent(uint64_t total_bytes) const {
  return total_bytes == 0 ? 0
                          : static_cast<unsigned>(std::min(usable + ours, total_bytes) * 100 / total_bytes);
}

std::string HostRoom::describe(uint64_t total_bytes) const {
  const unsigned percent = safe_percent(total_bytes);
  return formatted(
      "The host has {} available, and VRAMGUARD_HOST_FLOOR keeps {}{}. An engine that sizes its pool from "
      "the total can ask for {}% (vLLM: --gpu-memory-utilization {}.{:02}).",
      format_size(available), format_size(floor),
      is_held_by_cgroup() ? ", but the cgroup's limit leaves only " + format_size(usable) : "", percent,
      percent / 100, percent % 100);
}

HostFloor::MemoryModel HostFloor::query_memory_model(CUdevice device) {
  int integrated = 0;
  if (driver_.cuDeviceGetAttribute(&integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED, device) != CUDA_SUCCESS) {
    return MemoryModel::unknown;
  }
  const MemoryModel nature = integrated != 0 ? MemoryModel::integrated : MemoryModel::discrete;
  memory_models_[index_of(device)].store(nature);
  return nature;
}

std::optional<HostRoom> HostFloor::room(uint64_t ours) {
  auto read = read_host_memory(settings_.sysroot);
  if (!read) {
    if (!warned_.exchange(true)) {
      log_.warn(read.error().message + "; using the driver's figure of free memory, and keeping no floor");
    }
    return std::nullopt;
  }
  HostMemory& host = *read;
  if (driver_.simulated_ram_bytes != nullptr)
    host.available = less_or_zero(host.available, driver_.simulated_ram_bytes());
  return HostRoom{host.total, host.available, host.floor(settings_.host_floor),
                  host.room(settings_.host_floor, ours), ours};
}

// The order of the three steps matters. Whoever posts later sees this claim; whoever posted earlier is either
// still among the others, or has its memory by the time that the room is read.
HostFloor::Claim HostFloor::claim(uint64_t bytes, FunctionRef<uint64_t()> ours) {
  auto ledger = std::make_unique<Ledger>(settings_.meminfo_path(), Ledger::Page::claims);
  bool fits = false;
  poll_until(kTimeout, [&] {
    ledger->post(bytes);
    const uint64_t others = ledger->others();
    const auto left = room(ours());
    fits = !left || bytes <= less_or_zero(left->usable, others);
    if (fits || bytes > left->usable) return true;
    ledger->post(0);  // The others may be refused, or be in the figure already.
    return false;
  });
  return fits ? std::move(ledger) : nullptr;
}

}  // namespace vramguard
