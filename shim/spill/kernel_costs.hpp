#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "cuda/event.hpp"

namespace vramguard::spill {

/// Learns what each kernel loses when an argument's memory is on the host, by timing it. A pointer says
/// nothing of how much is read through it, or how often. Safe from any thread, and it makes
/// no driver call under its lock.
class KernelCosts {
 public:
  /// An argument with extents on the host.
  struct Absence {
    uint32_t offset;
    size_t extents;
  };

  /// Its events go around one launch.
  struct Timing {
    Timing(const Driver& driver, uint64_t kernel, std::vector<Absence> absences)
        : kernel(kernel),
          absences(std::move(absences)),
          context(driver.current_context()),
          start(driver, CU_EVENT_DEFAULT),
          end(driver, CU_EVENT_DEFAULT) {}

    uint64_t kernel;
    std::vector<Absence> absences;
    CUcontext context;
    Event start;
    Event end;
  };

  /// Seconds for each extent. Nothing until it has been tried.
  std::optional<float> loss(uint64_t kernel, uint32_t offset) const;

  /// With everything on the device. Nothing until it has been timed so.
  std::optional<float> seconds(uint64_t kernel) const;

  /// Whether to run it in place once, to find out. Only a kernel that is quicker than its move can gain, and
  /// that bounds what a trial can lose.
  bool deserves_trial(uint64_t kernel, std::span<const Absence> absences, double seconds_per_swap);

  /// Whether this launch is to be timed. If so, it must be followed by `add`.
  bool starts_timing(uint64_t kernel, std::span<const Absence> absences);
  void add(uint64_t kernel, std::unique_ptr<Timing> recorded_or_null);

  /// Takes in the timings that have ended. No context may end meanwhile.
  void collect();

  /// Destroys our events in it.
  void leave(CUcontext context);

 private:
  struct Kernel {
    std::optional<float> seconds;  // With everything on the device.
    uint32_t launches_on_device = 0;
    uint32_t launches_in_place = 0;
    bool is_being_timed = false;
  };

  bool has_untried(uint64_t kernel, std::span<const Absence> absences) const;
  void learn(const Timing& timing, float seconds);

  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, Kernel> kernels_;
  std::unordered_map<uint64_t, float> losses_;
  std::list<std::unique_ptr<Timing>> running_;
};

}  // namespace vramguard::spill
