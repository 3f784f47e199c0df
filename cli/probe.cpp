
#include <csignal>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/launch.hpp"
#include "cli/machine.hpp"
#include "cli/render/json.hpp"
#include "common/format.hpp"
#include "cuda/scopes.hpp"

namespace vramguard::cli {
namespace {

constexpr uint64_t kSmallestChunk = kMiB;

volatile std::sig_atomic_t interruption = 0;

struct ProbeOptions {
  std::string chunk = "512MiB";
  int device = 0;
  bool json = false;
};

struct Stop {
  const char* reason;
  std::string why;
};

/// Holds its chunks until it ends. The device's context must be current.
class Probe : Immovable {
 public:
  Probe(Machine& machine, CUdevice device, uint64_t chunk, const DeviceMemory& before)
      : machine_(machine), driver_(machine.driver), device_(device), chunk_(chunk), before_(before) {}
  ~Probe() {
    for (const CUdeviceptr address : chunks_) driver_.cuMemFree(address);
  }

  Stop run() {
    while (interruption == 0) {
      if (auto stop = take_chunk()) return *stop;
      show_progress();
    }
    return {"interrupted", "it was interrupted"};
  }

  uint64_t granted() const { return chunks_.size() * chunk_; }
  uint64_t touched() const { return touched_; }

 private:
  std::optional<Stop> take_chunk() {
    if (before_.limit && chunk_ > *before_.limit - granted())
      return Stop{"limit", "VRAMGUARD_LIMIT is " + format_size(*before_.limit)};
    // An integrated device's driver refuses nothing before the host is exhausted.
    if (before_.integrated && !before_.host && chunk_ > before_.driver_free - granted()) {
      return Stop{"driver", "the driver's figure allows no more"};
    }
    const HostFloor::Claim room =
        before_.host ? machine_.floor.claim(chunk_, [&] { return granted(); }) : nullptr;
    if (before_.host && room == nullptr) {
      const HostRoom host = machine_.floor.room(granted()).value_or(*before_.host);
      if (host.is_held_by_cgroup()) return Stop{"limit", "the cgroup's limit allows no more"};
      return Stop{"floor", "VRAMGUARD_HOST_FLOOR keeps " + format_size(host.floor) + " of the host's memory"};
    }
    CUdeviceptr address = 0;
    if (const CUresult status = driver_.cuMemAlloc(&address, chunk_); status != CUDA_SUCCESS) {
      return Stop{"driver", "the driver answered " + driver_.describe(status)};
    }
    chunks_.push_back(address);
    return touch(address);
  }

  /// Writes every byte on the device, and reads the last one back.
  std::optional<Stop> touch(CUdeviceptr address) {
    constexpr unsigned char kMark = 0x5a;
    const CUdeviceptr last = address + chunk_ - 1;
    unsigned char found = 0;
    CUresult status = driver_.cuMemsetD8Async(address, 0, chunk_, nullptr);
    if (status == CUDA_SUCCESS) status = driver_.cuMemsetD8Async(last, kMark, 1, nullptr);
    if (status == CUDA_SUCCESS) status = driver_.cuMemcpyDtoH(&found, last, 1);
    if (status != CUDA_SUCCESS)
      return Stop{"driver", "writing to a granted chunk gave " + driver_.describe(status)};
    if (found != kMark) return Stop{"driver", "a granted chunk did not keep what was written"};
    touched_ += chunk_;
    return std::nullopt;
  }

  void show_progress() {
    const uint64_t tenths = granted() * 10 / std::max<uint64_t>(before_.usable, 1);
    if (std::exchange(tenths_shown_, tenths) == tenths) return;
    say(formatted("cuda:{}: {} of about {}", device_, format_size(granted()), format_size(before_.usable)));
  }

  Machine& machine_;
  const Driver& driver_;
  const CUdevice device_;
  const uint64_t chunk_;
  const DeviceMemory before_;
  std::vector<CUdeviceptr> chunks_;
  uint64_t touched_ = 0;
  uint64_t tenths_shown_ = UINT64_MAX;
};

struct Findings {
  uint64_t chunk = 0;
  uint64_t granted = 0;
  uint64_t touched = 0;
  Stop stop{};
  DeviceMemory before;
  DeviceMemory full;
  DeviceMemory released;
};

void print(const ProbeOptions& options, const Findings& found) {
  if (options.json) {
    print_json({{"format", 1},
                {"device", options.device},
                {"chunk_bytes", found.chunk},
                {"granted_bytes", found.granted},
                {"touched_bytes", found.touched},
                {"free_before_bytes", found.before.usable},
                {"free_after_bytes", found.full.usable},
                {"free_released_bytes", found.released.usable},
                {"driver_free_before_bytes", found.before.driver_free},
                {"driver_free_after_bytes", found.full.driver_free},
                {"stopped_by", found.stop.reason},
                {"why", found.stop.why}});
    return;
  }
  print_formatted("granted      {} in {} chunks of {}\ntouched      {}\n", format_size(found.granted),
                  found.granted / found.chunk, format_size(found.chunk), format_size(found.touched));
  for (const auto& [label, room] :
       {std::pair("free before", found.before), {"free after", found.full}, {"released", found.released}}) {
    print_formatted("{:<12} {} usable; the driver says {}\n", label, format_size(room.usable),
                    format_size(room.driver_free));
  }
  print_formatted("stopped by   {}: {}\n", found.stop.reason, found.stop.why);
}

int probe(const ProbeOptions& options) {
  const auto chunk = parse_size(options.chunk);
  if (!chunk) return fail({"--chunk '" + options.chunk + "': " + chunk.error().message}, kUsageError);
  auto opened = Machine::open();
  if (!opened) return fail(opened.error());
  Machine& machine = **opened;
  if (const auto result = machine.check_device(options.device); result.failed())
    return fail(result.error(), kUsageError);

  const InPrimaryContext context(machine.driver, options.device);
  const auto before = machine.measure(options.device);
  if (!before) return fail(before.error());
  Findings found{.chunk = chunk->of(before->total), .before = *before};
  if (found.chunk < kSmallestChunk)
    return fail({"--chunk '" + options.chunk + "': expected 1MiB or more"}, kUsageError);
  const auto measure = [&](uint64_t taken) {
    const auto room = machine.measure(options.device, taken);
    return room ? *room : DeviceMemory{};
  };
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int caught) { interruption = caught; });
  if (context.status() == CUDA_SUCCESS) {
    Probe probe(machine, options.device, found.chunk, *before);
    found.stop = probe.run();
    found.granted = probe.granted();
    found.touched = probe.touched();
    found.full = measure(found.granted);
  } else {
    found.stop = {"driver", "the device has no room for a context"};
  }
  found.released = measure(0);
  print(options, found);
  return interruption != 0 ? 128 + interruption : found.touched < found.granted ? 1 : 0;
}

}  // namespace

Action declare_probe(Flags flags) {
  auto launch = std::make_shared<Launch>(flags, Words{"--floor", "--limit", "--sim"});
  auto options = std::make_shared<ProbeOptions>();
  flags.add({"--chunk", "SIZE"}, options->chunk, "Size of each allocation (512MiB)");
  flags.add({"--device", "N"}, options->device, "The device's number (0)");
  flags.add_switch("--json", options->json, "Print JSON");
  return [launch, options](const Words& /*program*/) {
    return launch->with_settings([&] { return probe(*options); });
  };
}

}  // namespace vramguard::cli
