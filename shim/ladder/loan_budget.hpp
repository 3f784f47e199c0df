#pragma once

#include <atomic>
#include <optional>

#include "common/host_memory.hpp"
#include "common/result.hpp"
#include "shim/process/config.hpp"

namespace vramguard {

/// Whether the default of `VRAMGUARD_LOAN` applies. A cap that the user set always does.
enum class DefaultCap : bool { holds, lifted };

/// Keeps loans within `VRAMGUARD_LOAN`, above the host floor, and under the cgroup's limit.
class LoanBudget {
 public:
  explicit LoanBudget(const Config& config) : config_(config) {}

  /// Takes `bytes` out of the budget, or says why not.
  std::optional<Error> take(uint64_t bytes, DefaultCap cap);
  void give_back(uint64_t bytes) { taken_ -= bytes; }

  /// Whether `take` would succeed if every loan came back.
  bool could_ever_take(uint64_t bytes, DefaultCap cap);

  uint64_t taken() const { return taken_.load(); }

 private:
  HostMemory host_memory();
  uint64_t most_on_loan(const HostMemory& host, DefaultCap cap) const;

  const Config& config_;
  std::atomic<uint64_t> taken_{0};
  std::atomic<bool> warned_{false};
};

}  // namespace vramguard
