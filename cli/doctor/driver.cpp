// The verdicts on the driver and on its devices.
#include "cli/doctor/checks.hpp"
#include "cli/doctor/trial.hpp"
#include "common/format.hpp"
#include "cuda/scopes.hpp"

namespace vramguard::cli {
namespace {

using Stage = DeviceTrial::Outcome::Stage;

// As `cuDriverGetVersion` counts.
constexpr int kPagerVersion = 11'000;
constexpr int kHostLocatedVersion = 12'090;
constexpr std::string_view kNewerDriver = "a driver for CUDA 12.9 (575) or later";

constexpr const char* kRepairDriverAdvice =
    "See whether nvidia-smi works. After an upgrade of the driver, restart the machine.";
constexpr const char* kMakeRoomAdvice =
    "Run doctor again when the device has room. nvidia-smi shows who holds it.";

Finding judge_version(const Machine& machine) {
  int version = 0;
  machine.driver.cuDriverGetVersion(&version);
  const std::string summary = formatted("for CUDA {}.{}{}", version / 1000, version % 1000 / 10,
                                        machine.is_simulated ? ", simulated" : "");
  if (version >= kHostLocatedVersion) return {"driver", Verdict::ok, summary};
  return {"driver", Verdict::warning,
          summary + ", which is too old for spill and the pager" +
              (version < kPagerVersion ? " library" : "'s map_evicted"),
          formatted("Install {}.", kNewerDriver)};
}

/// Reports the driver, and then a line for each device.
void examine_driver(const Machine& machine, Report report) {
  CUresult status = machine.driver.cuInit(0);
  if (status == CUDA_SUCCESS && machine.driver.device_count() == 0) status = CUDA_ERROR_NO_DEVICE;
  if (status != CUDA_SUCCESS) {
    return report({"driver", Verdict::failure, "it does not start: " + machine.driver.describe(status),
                   status == CUDA_ERROR_NO_DEVICE
                       ? "Check CUDA_VISIBLE_DEVICES, and that the job or the container was given a GPU."
                       : kRepairDriverAdvice});
  }
  report(judge_version(machine));
  for (CUdevice device = 0; device < machine.driver.device_count(); ++device)
    report({"device", Verdict::ok, machine.name_of(device), "", device});
}

Finding judge_memory(const DeviceMemory& room) {
  const std::string sizes = formatted("{} usable of {}", format_size(room.usable), format_size(room.total));
  if (!room.integrated) return {"memory", Verdict::ok, "discrete, " + sizes};
  return {"memory", Verdict::note, "unified, " + sizes,
          "It is the host's own, so nothing is lent or spilled. " +
              (room.host ? room.host->describe(room.limit.value_or(room.total))
                         : "Without the host's figures, no floor is kept.")};
}

Finding judge_vmm(const DeviceTrial::Outcome& outcome) {
  if (outcome.stage == Stage::worked) return {"vmm", Verdict::ok, outcome.detail};
  if (outcome.stage == Stage::full) return {"vmm", Verdict::warning, outcome.detail, kMakeRoomAdvice};
  return {
      "vmm", Verdict::warning, outcome.detail,
      "Spill and the pager library need it. Try a newer driver, or on a virtual GPU ask its administrator."};
}

Finding judge_host_located(const DeviceTrial::Outcome& outcome, bool has_pinned) {
  if (outcome.stage == Stage::worked) return {"host-located", Verdict::ok, outcome.detail};
  if (outcome.stage == Stage::unusable) {
    return {"host-located", Verdict::warning, outcome.detail,
            "A loan or a spill could end a program here. Run with --loan 0, and without --spill."};
  }
  return {
      "host-located", Verdict::warning, outcome.detail,
      formatted("Spill and the pager's map_evicted need it. {} {}",
                has_pinned ? "Loans use pinned memory instead."
                           : "Pinned memory is refused too, so nothing can be lent.",
                outcome.stage == Stage::unsupported
                    ? formatted("It takes {}.", kNewerDriver)
                    : "Check that the device's NUMA node is open to this job or container, and has memory.")};
}

void examine_device(Machine& machine, CUdevice device, Report report) {
  machine.driver.cuInit(0);
  const InPrimaryContext context(machine.driver, device);
  if (context.status() == CUDA_ERROR_OUT_OF_MEMORY)
    return report({"memory", Verdict::warning, "the device is too full for a context", kMakeRoomAdvice});
  const auto room = machine.measure(device);
  if (!room) {
    return report({"memory", Verdict::failure, room.error().message,
                   "nvidia-smi shows whether its compute mode keeps this process out."});
  }
  report(judge_memory(*room));
  DeviceTrial trial(machine, device);
  const DeviceTrial::Outcome on_device = trial.device_memory();
  report(judge_vmm(on_device));
  // After that the context may be lost, and would make the next trial fail for no fault of its own.
  if (room->integrated || on_device.stage == Stage::unusable) return;
  const DeviceTrial::Outcome on_host = trial.host_located_memory();
  report(judge_host_located(on_host, trial.has_pinned_memory()));
}

/// A child that crashes or hangs is a finding too, under the name `check`.
std::vector<Finding> examine_in_child(const char* check, Seconds timeout, FunctionRef<void(Report)> examine) {
  ChildResult child = run_in_child(timeout, [&](Report report) {
    examine(report);
    return 0;
  });
  if (child.ending.failed())
    child.findings.push_back(
        {check, Verdict::failure, "a trial " + child.ending.error().message, kRepairDriverAdvice});
  return child.findings;
}

}  // namespace

DriverFindings check_driver(Seconds timeout) {
  auto loaded = Machine::load();
  if (!loaded) {
    return {.findings = {{"driver", Verdict::failure, loaded.error().message,
                          "Install NVIDIA's driver, or give the container a GPU. `vramguard report` and "
                          "`vramguard plan --free SIZE` need none."}}};
  }
  Machine& machine = **loaded;
  DriverFindings all{machine.is_simulated};
  for (const Finding& found :
       examine_in_child("driver", timeout, [&](Report report) { examine_driver(machine, report); })) {
    all.findings.push_back(found);
    if (!found.device) continue;
    const auto examine = [&, device = *found.device](Report report) {
      examine_device(machine, device, report);
    };
    for (Finding& about_device : examine_in_child("trial", timeout, examine)) {
      about_device.device = found.device;
      all.findings.push_back(about_device);
    }
  }
  return all;
}

}  // namespace vramguard::cli
