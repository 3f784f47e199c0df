#include "shim/spill/audit.hpp"

#include "shim/spill/closed_work.hpp"

namespace vramguard::spill {
namespace {

struct Withheld {
  std::vector<vmm::Move> unmapped;
  std::vector<vmm::Move> read_only;
};

Withheld all_but(Space& space, std::span<const Need> needs) {
  Withheld withheld;
  const vmm::Residency& residency = space.engine.residency;
  for (size_t id = residency.next(0); id != vmm::kNoMoreExtents; id = residency.next(id + 1)) {
    const vmm::Extent& extent = residency[id];
    const auto need = std::ranges::find(needs, id, &Need::extent);
    if (!extent.is_mapped() || extent.pins > 0 || (need != needs.end() && need->is_written)) continue;
    (need == needs.end() ? withheld.unmapped : withheld.read_only)
        .push_back({id, extent.range, extent.tier, extent.frame, extent.slot});
  }
  return withheld;
}

CUresult run_without(const Driver& driver, vmm::Frames& frames, Withheld withheld, Forward forward) {
  for (vmm::Move& move : withheld.unmapped) frames.unmap(move);
  for (const vmm::Move& move : withheld.read_only) frames.give_access(move.range, true);
  const CUresult queued = forward();
  const CUresult ended = driver.cuCtxSynchronize();
  for (const vmm::Move& move : withheld.read_only) frames.give_access(move.range);
  for (vmm::Move& move : withheld.unmapped)
    move.from == vmm::Tier::device ? frames.map_again(move) : frames.map_on_host(move);
  return queued != CUDA_SUCCESS ? queued : ended;
}

}  // namespace

std::optional<CUresult> audit(const Parts& parts, Device& device, const Work& work, Forward forward) {
  const DeviceScope scope(parts, device.space.device, work.stream);
  ClosedWorkReader reader(parts.access, parts.devices, device, work);
  std::optional<CUresult> status;
  const auto run = [&](const Gate::Closure& /*closure*/) {
    if (ends_context(parts.driver.cuCtxSynchronize())) return;  // Other work's fault.
    Space::Lock lock = device.space.lock();
    const auto closed = reader.read(lock);
    if (!closed) return;
    Withheld withheld = all_but(device.space, closed->needs);
    lock.unlock();
    status = run_without(parts.driver, device.space.frames, std::move(withheld), forward);
  };
  parts.stalls.run(run, Urgency::last_resort);
  if (status && ends_context(*status)) {
    const auto* call = std::get_if<KernelCall>(&work.what);
    parts.config.log.write(
        LogLevel::error,
        formatted("the audit fails: {} faults with only what its arguments point into mapped",
                  call != nullptr ? "the kernel " + std::string(family_of(
                                                        parts.access.closed_kernels.name_of(call->function)))
                                  : "a copy"));
  }
  return status;
}

}  // namespace vramguard::spill
