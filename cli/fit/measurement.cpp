#include "cli/fit/measurement.hpp"

#include "cli/render/site.hpp"
#include "common/sizes.hpp"
#include "record/naming.hpp"

namespace vramguard::cli {
namespace {

uint64_t room_on(const record::Run& run, size_t device) {
  const uint64_t measured = run.demand.devices[device].room_bytes.value;
  return measured != 0 ? measured : run.process.limits[device];
}

auto fullness(const record::Run& run, size_t device) {
  const uint64_t peak = run.demand.devices[device].peak_bytes.value;
  const uint64_t room = room_on(run, device);
  return std::pair(room > 0 ? static_cast<double>(peak) / static_cast<double>(room) : 0, peak);
}

uint64_t most_marked(const record::Run& run, record::MarkType type) {
  uint64_t bytes = 0;
  if (!run.history) return bytes;
  for (const record::Mark& mark : run.history->marks[type]) bytes = std::max(bytes, mark.most_bytes);
  return bytes;
}

bool is_on(const record::Site& site, size_t device) {
  return site.place != Place::host && std::cmp_equal(site.device, device);
}

/// PyTorch chooses its kernels by size, so the machine's stack of one tensor can differ from run to run.
uint64_t id_of_tensors(const record::Site& site) {
  const auto python = std::ranges::find_if(site.stack, &Frame::is_python);
  return python != site.stack.end() ? site_id({python, site.stack.end()}) : site.id;
}

}  // namespace

Measurement::Measurement(Conditions conditions, const Trial& trial, const Judge::Finding& finding,
                         uint64_t most_lent, Symbols& symbols)
    : conditions(std::move(conditions)),
      verdict(finding.verdict),
      ending(finding.ending),
      last_errors(trial.last_errors),
      duration(trial.ending.duration) {
  const record::Run* fullest = nullptr;
  size_t device = 0;
  for (const record::Run& run : trial.records) {
    uint64_t peak = 0;
    for (size_t each = 0; each < run.demand.devices.size(); ++each) {
      peak = std::max(peak, run.demand.devices[each].peak_bytes.value);
      if (fullest == nullptr || fullness(run, each) > fullness(*fullest, device))
        std::tie(fullest, device) = std::pair(&run, each);
    }
    all_demand += peak;
    processes += peak > 0 ? 1 : 0;
    has_borrowed = has_borrowed || most_marked(run, record::kLoanMark) > 0;
    std::ranges::move(growing_sites(run, symbols), std::back_inserter(growing));
  }
  if (finding.refused != nullptr) {
    fullest = finding.refused;
    device = static_cast<size_t>(fullest->latest_failure()->device) % fullest->demand.devices.size();
    failure_demand = fullest->demand.failure_demand.value;
  }
  if (fullest == nullptr) return;
  read_device(*fullest, device, most_lent);
  // A graph that is refused may be gone again when the failure is noted. The peak has it.
  if (failure_demand > 0) failure_demand = std::max(failure_demand, need);
  read_buffers(*fullest, device, symbols);
  read_tensors(*fullest, device, symbols);
}

void Measurement::read_device(const record::Run& run, size_t device, uint64_t most_lent) {
  const record::DeviceDemand& figures = run.demand.devices[device];
  is_simulated = run.header.simulated != 0;
  demand = figures.peak_bytes.value;
  need = std::max(figures.peak_outside_natives.value, less_or_zero(demand, most_lent));
  tensors = figures.tensors_at_peak.value;
  idle_cache = less_or_zero(figures.peak_with_cache.value, demand);
  gaps = figures.gap_bytes.value;
  room = room_on(run, device);
  outside = figures.outside_bytes.value;
  spilled = most_marked(run, record::kSpillMark);
}

Holding& Measurement::holding_of(uint64_t id, const record::Site& site, Symbols& symbols) {
  if (const auto known = holdings.find(id); known != holdings.end()) return known->second;
  const SiteView view(site, symbols);
  return holdings[id] = {view.holder, view.line};
}

// The record has these at the peak of what was held, which with an idle cache is not quite that of the
// demand.
void Measurement::read_buffers(const record::Run& run, size_t device, Symbols& symbols) {
  double sum = 0;
  for (const record::Site& site : run.sites) {
    if (!is_on(site, device) || is_pytorch_cache(site.library_name, site.kind)) continue;
    const uint64_t at_peak = run.held_at_peak(site);
    if (at_peak == 0 && site.peak_bytes.value == 0) continue;
    Holding& holding = holding_of(site.id, site, symbols);
    holding.is_one_request = site.requests.value == site.failures.value + 1;
    holding.at_peak += static_cast<double>(at_peak);
    holding.own_peak += static_cast<double>(std::max(at_peak, site.peak_bytes.value));
    sum += static_cast<double>(at_peak);
  }
  for (auto& [id, holding] : holdings)
    holding.at_peak *= static_cast<double>(less_or_zero(demand, tensors)) / std::max(sum, 1.0);
}

void Measurement::read_tensors(const record::Run& run, size_t device, Symbols& symbols) {
  uint64_t unseen = tensors;
  for (const record::TensorBlock& block : run.tensors) {
    const record::Site* site = run.site_at(static_cast<uint32_t>(block.site));
    if (site == nullptr || !is_on(*site, device) || block.own_peak.value == 0) continue;
    const uint64_t at_peak = block.at_peak_of(run.demand.devices[device]);
    Holding& holding = holding_of(id_of_tensors(*site), *site, symbols);
    holding.at_peak += static_cast<double>(at_peak);
    holding.own_peak += static_cast<double>(block.own_peak.value);
    unseen = less_or_zero(unseen, at_peak);
  }
  // The first tensors are made before the shim hears of them, and some PyTorch may report none. They lie in
  // the first blocks that the cache took.
  for (const record::Site& site : run.sites) {
    const uint64_t bytes = std::min(unseen, run.held_at_peak(site));
    if (bytes == 0 || !is_on(site, device) || !is_pytorch_cache(site.library_name, site.kind)) continue;
    Holding& holding = holding_of(site.id, site, symbols);
    holding.at_peak += static_cast<double>(bytes);
    holding.own_peak += static_cast<double>(bytes);
    unseen -= bytes;
  }
}

}  // namespace vramguard::cli
