#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "common/settings.hpp"

namespace vramguard {

/// Numbers the program's requests, and picks the ones that `VRAMGUARD_FAIL_AT` fails. It takes no lock.
class FaultInjector {
 public:
  /// Replaces the failures that are to come. `at.request` counts from the next request.
  void arm(const FailAt& at) {
    const uint64_t now = requests_.load();
    const bool never = at.request == 0 || at.request > kNever - now;
    first_.store(kNever);
    last_.store(at.and_later || never ? kNever : now + at.request);
    first_.store(never ? kNever : now + at.request);
    stays_full_.store(at.and_later);
    for (size_t i = 0; i < then_sites_.size(); ++i) then_sites_[i].store(at.then_sites[i]);
    sites_failed_.store(0);
    site_.store(at.site);
  }

  /// Counts one request, and returns its number.
  uint64_t count() { return requests_.fetch_add(1, std::memory_order_relaxed) + 1; }

  /// Whether that request is to find the device full. Ask only once for each request, since this advances the
  /// state.
  bool fails(uint64_t number, uint64_t site) {
    if (site_.load() == site && pass_site(site)) {
      if (stays_full_.load() && site_.load() == 0) first_.store(number);
      return true;
    }
    return number >= first_.load() && number <= last_.load();
  }

  /// Likewise for a graph's upload or launch, which has no number, so that only its site picks it.
  bool fails_graph(uint64_t site) {
    if (site_.load() != site) return false;
    if (!stays_full_.load() || next_site() != 0) return pass_site(site);
    uint64_t unset = kNever;
    first_.compare_exchange_strong(unset, requests_.load() + 1);
    return true;
  }

  /// Whether every request from now on fails. The shim's own reservations then fail too.
  bool device_stays_full() const { return requests_.load() + 1 >= first_.load() && last_.load() == kNever; }

  uint64_t requests() const { return requests_.load(); }

 private:
  static constexpr uint64_t kNever = UINT64_MAX;

  /// The site to fail after the one that is awaited. Zero if there is none.
  uint64_t next_site() const {
    const size_t index = sites_failed_.load();
    return index < then_sites_.size() ? then_sites_[index].load() : 0;
  }

  /// Goes on to await the next site. Returns false if another thread's request at `site` came first.
  bool pass_site(uint64_t site) {
    if (!site_.compare_exchange_strong(site, 0)) return false;
    const uint64_t next = next_site();
    sites_failed_.fetch_add(1);
    site_.store(next);
    return true;
  }

  std::atomic<uint64_t> requests_{0};
  std::atomic<uint64_t> first_{kNever};
  std::atomic<uint64_t> last_{kNever};
  std::atomic<uint64_t> site_{0};
  std::atomic<bool> stays_full_{false};
  std::atomic<size_t> sites_failed_{0};
  std::array<std::atomic<uint64_t>, std::tuple_size_v<decltype(FailAt::then_sites)>> then_sites_{};
};

}  // namespace vramguard
