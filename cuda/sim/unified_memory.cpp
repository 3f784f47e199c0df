// The RAM that an integrated device shares with the host, and with the simulated devices of other processes.
#include <unistd.h>

#include "common/ledger.hpp"
#include "common/text.hpp"
#include "cuda/sim/machine.hpp"

namespace vramguard::sim {
namespace {

uint64_t own_ram_bytes() {
  uint64_t bytes = 0;
  for (const Device& device : machine().devices)
    bytes += device.spec.integrated ? device.used + device.on_host : 0;
  return bytes;
}

Ledger& ledger() {
  static Ledger* instance = nullptr;
  static pid_t owner = 0;
  // A forked child leaves its parent's ledger entry alone.
  if (std::exchange(owner, getpid()) != getpid() || instance == nullptr)
    instance = new Ledger(machine().meminfo, Ledger::Page::simulated_devices);
  return *instance;
}

}  // namespace

void publish_ram_use() {
  static uint64_t published = 0;
  const uint64_t bytes = own_ram_bytes();
  if (std::exchange(published, bytes) != bytes) ledger().post(bytes);
}

uint64_t unused_ram_bytes() {
  const uint64_t unused =
      number_after(read_file(machine().meminfo).value_or(""), "MemFree:").value_or(UINT64_MAX / kKiB) * kKiB;
  return less_or_zero(unused, own_ram_bytes() + ledger().others());
}

}  // namespace vramguard::sim

uint64_t vramguard_sim_ram_bytes() {
  using namespace vramguard::sim;
  uint64_t bytes = 0;
  when_initialized([&] { return give(&bytes, own_ram_bytes() + ledger().others()); });
  return bytes;
}
