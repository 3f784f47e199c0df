// The C API: meters.
#include <unistd.h>

#include "shim/api/boundary.hpp"
#include "shim/core/core.hpp"
#include "shim/hooks/driver_library.hpp"

using namespace vramguard;

namespace {

bool is_id(int meter) { return meter > 0 && meter <= UINT8_MAX; }

void with_accounts(int meter, FunctionRef<void(Accounts&, MeterId)> use) {
  if (!is_id(meter) || core_if_made() == nullptr) return;
  ignore_exceptions([&] { use(core().accounts, static_cast<MeterId>(meter)); });
}

}  // namespace

int vramguard_meter_open() {
  return catch_or(0, [] {
    const Settings settings = load_settings(environ).settings;
    if (!settings.memory_check || find_driver_library() == nullptr) return 0;
    return int{core().accounts.meters.open({settings.cache_folder, config().log})};
  });
}

void vramguard_meter_close(int meter) {
  with_accounts(meter, [](Accounts& accounts, MeterId id) { accounts.meters.close(id); });
}

int vramguard_meter_use(int meter) {
  return std::exchange(this_thread.meter, is_id(meter) ? static_cast<MeterId>(meter) : 0);
}

void vramguard_meter_step(int meter, const char* scene, int64_t particles, int was_captured) {
  if (scene == nullptr || particles <= 0) return;
  with_accounts(meter, [&](Accounts& accounts, MeterId id) {
    accounts.meters.step_completed(id, scene, static_cast<uint64_t>(particles), was_captured != 0);
  });
}

uint64_t vramguard_meter_bytes(int meter) {
  uint64_t bytes = 0;
  with_accounts(meter, [&](Accounts& accounts, MeterId id) { bytes = accounts.table.gauge(id).live; });
  return bytes;
}
