#include "shim/spill/scheduler.hpp"

namespace vramguard::spill {

Device* Scheduler::device_to_place_on(CUstream stream) {
  if (!captures.any() && !devices.any_is_under_pressure()) return nullptr;
  Device* device = devices.find(locator.device_of(stream));
  return device != nullptr && (device->pressure.is_on() || is_captured(stream)) ? device : nullptr;
}

CUresult Scheduler::submit(const Work& work, Forward forward) {
  deallocator_.finish_late_frees();
  Device* device = device_to_place_on(work.stream);
  if (device == nullptr) return submit(forward);
  this_thread.was_told_to_flush = false;
  Pressure::Pass pass;
  Timing timing = place(work, *device, pass);
  return timing != nullptr ? forward_timed(std::move(timing), work.stream, forward) : forward();
}

// Returns with a pass, and with the events to time the work by, if it is to be timed.
Scheduler::Timing Scheduler::place(const Work& work, Device& device, Pressure::Pass& pass) {
  const DeviceScope scope(*this, device.space.device, work.stream);
  const bool in_capture = is_captured(work.stream);
  KernelCosts& costs = access.costs;
  if (!in_capture) {
    device.pressure.tend();
    fences.unless_paused([&] { costs.collect(); });
  }
  pass.emplace(stalls.gate);
  const Operands operands = access.operands_of(work, device, in_capture);
  if (in_capture) access.recordings.add(work.stream, device.space.device, operands.reaches);
  if (in_capture || operands.reaches.empty()) return nullptr;

  if (costs.deserves_trial(operands.kind, operands.absences(device.space),
                           device.pressure.seconds_per_swap)) {
    device.pressure.note(operands.kind, operands.reaches);
  } else {
    device.pressure.place(operands.kind, operands.reaches, pass);
  }
  if (!std::holds_alternative<KernelCall>(work.what) || captures.any()) return nullptr;
  auto absences = operands.absences(device.space);
  if (!costs.starts_timing(operands.kind, absences)) return nullptr;
  return std::make_unique<KernelCosts::Timing>(driver, operands.kind, std::move(absences));
}

CUresult Scheduler::forward_timed(Timing timing, CUstream stream, Forward forward) {
  const auto mark = [&](Event& event) {
    const RelaxedCapture relaxed(driver);
    const InContext current(driver, timing->context);
    return event.record(stream) == CUDA_SUCCESS;
  };
  const bool has_started = mark(timing->start);
  const CUresult status = forward();
  const bool is_timed = has_started && status == CUDA_SUCCESS && mark(timing->end);
  const uint64_t kernel = timing->kernel;
  access.costs.add(kernel, is_timed ? std::move(timing) : nullptr);
  return status;
}

bool Scheduler::make_room(CUdevice id, uint64_t bytes, Urgency urgency) {
  Device* device = devices.find(id);
  if (device == nullptr) return false;
  const DeviceScope scope(*this, id);
  return driver.current_context() != nullptr && device->pressure.make_room(bytes, urgency);
}

uint64_t Scheduler::resident_bytes(CUdevice id) const {
  const Device* device = devices.find(id);
  return device != nullptr ? device->space.extents_in(vmm::Tier::device) * kExtent : 0;
}

void Scheduler::before_capture(CUstream stream) {
  Device* device = captures.any() ? nullptr : device_to_place_on(stream);
  if (device == nullptr) return;
  const DeviceScope scope(*this, device->space.device, stream);
  device->pressure.before_capture();
}

bool Scheduler::pin(CUdeviceptr inside, std::optional<bool> syncs_memops) {
  Device& device = *devices.containing(inside);
  const DeviceScope scope(*this, device.space.device);
  if (syncs_memops.value_or(true) && !device.pressure.pin(inside)) return false;
  const Space::Lock lock = device.space.lock();
  Block* block = device.space.blocks.at(inside);
  if (block != nullptr) block->syncs_memops = syncs_memops.value_or(block->syncs_memops);
  return block != nullptr;
}

}  // namespace vramguard::spill
