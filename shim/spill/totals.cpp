#include "shim/spill/totals.hpp"

#include "common/format.hpp"

namespace vramguard::spill {

Totals::Figures Totals::figures() const {
  Figures now{services_.host.backing_for_program, peak_bytes_, 0, stalls_.seconds_lost()};
  devices_.for_each([&](const Device& device) {
    now.spilled_bytes += device.space.extents_in(vmm::Tier::host) * kExtent;
    now.moved_bytes += device.space.bytes_moved();
  });
  return now;
}

void Totals::publish(CUdevice device) {
  std::unique_lock lock(mutex_);
  const Figures now = figures();
  if (const std::pair figures(now.spilled_bytes, now.moved_bytes);
      std::exchange(published_, figures) != figures)
    services_.accounts.note_spill(now.spilled_bytes, now.moved_bytes);
  if (now.spilled_bytes <= now.peak_bytes || peak_bytes_.exchange(now.spilled_bytes) > 0) return;
  lock.unlock();
  services_.config.log.warn(
      formatted("cuda:{} is full, so the program goes on partly in host memory, and will be slower", device));
  services_.accounts.surroundings.on_news_for_exit();
}

void Totals::recount_host_backed(CUdevice device) {
  const int count = services_.driver.device_count();
  {
    const std::scoped_lock lock(mutex_);
    uint64_t bytes = 0;
    for (CUdevice each = 0; each < count; ++each) bytes += services_.accounts.table.tally(each).host_backed;
    services_.host.backing_for_program = bytes;
  }
  publish(device);
}

void Totals::log_exit_summary() const {
  const Figures now = figures();
  if (now.peak_bytes == 0) return;
  services_.config.log.warn(formatted("spilled {} at the peak, moved {}, and lost {:.2f} s to those moves",
                                      format_size(now.peak_bytes), format_size(now.moved_bytes),
                                      now.seconds_lost));
}

DeviceScope::~DeviceScope() {
  try {
    totals_.publish(device_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): with no memory left, nothing can be said
  }
}

}  // namespace vramguard::spill
