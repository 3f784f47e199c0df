#include "shim/accounts/meters.hpp"

namespace vramguard {

MeterId Meters::open(mpm::RateFile file) {
  const std::scoped_lock lock(mutex_);
  for (MeterId id = 1; id != 0; ++id) {
    if (meters_.contains(id) || !table_.reset_gauge(id)) continue;
    meters_.emplace(id, Meter{std::move(file)});
    return id;
  }
  return 0;
}

void Meters::close(MeterId id) {
  Unsaved unsaved;
  {
    const std::scoped_lock lock(mutex_);
    if (auto node = meters_.extract(id)) collect_unsaved(node.mapped(), true, unsaved);
  }
  save(unsaved);
}

void Meters::note_captured(MeterId id, CUdeviceptr address) {
  const std::scoped_lock lock(mutex_);
  const auto found = meters_.find(id);
  if (found != meters_.end()) found->second.captured.insert(address);
}

void Meters::step_completed(MeterId id, std::string_view scene, uint64_t particles, bool was_captured) {
  Unsaved unsaved;
  {
    const std::scoped_lock lock(mutex_);
    const auto found = meters_.find(id);
    if (found == meters_.end()) return;
    Meter& meter = found->second;
    meter.scene = scene;
    meter.particles = particles;
    const Gauge gauge = table_.gauge(id);
    meter.was_captured = meter.was_captured || was_captured;
    if (!meter.was_captured) meter.captured.clear();  // An eager step has a small graph inside.
    if (!was_captured && !gauge.has_borrowed) meter.eager.bytes = gauge.peak;
    collect_unsaved(meter, false, unsaved);
  }
  save(unsaved);
}

void Meters::graph_was_instantiated(const Footprint& footprint) {
  Unsaved unsaved;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& entry : meters_) {
      Meter& meter = entry.second;
      if (!meter.was_captured || meter.captured.empty()) continue;
      const uint64_t share =
          footprint.peak_of([&](CUdeviceptr address) { return meter.captured.contains(address); });
      const Gauge gauge = table_.gauge(entry.first);
      if (share > 0 && !gauge.has_borrowed)
        meter.graphs.bytes = std::max(meter.graphs.bytes, gauge.live + share);
      for (const auto& step : footprint.steps) meter.captured.erase(step.first);
      collect_unsaved(meter, false, unsaved);
    }
  }
  save(unsaved);
}

// Material that spreads sets a new peak at every step, so the file is written only for each 2% of growth, and
// at the end.
void Meters::collect_unsaved(Meter& meter, bool is_final, Unsaved& unsaved) {
  for (const mpm::Mode mode : {mpm::Mode::graphs, mpm::Mode::eager}) {
    Figure& figure = mode == mpm::Mode::graphs ? meter.graphs : meter.eager;
    if (meter.particles == 0 || figure.bytes <= figure.saved + (is_final ? 0 : figure.saved / 50)) continue;
    figure.saved = figure.bytes;
    unsaved.emplace_back(meter.file, mpm::Sample{meter.scene, mode, meter.particles, figure.bytes});
  }
}

void Meters::save(const Unsaved& unsaved) const {
  for (const auto& [file, sample] : unsaved) {
    if (const auto result = file.keep(sample); result.failed())
      log_.info("the measured rate is not kept: " + result.error().message);
  }
}

}  // namespace vramguard
