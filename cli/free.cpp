#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/launch.hpp"
#include "cli/machine.hpp"
#include "cli/render/json.hpp"
#include "common/format.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

void print_text(CUdevice device, const std::string& name, const DeviceMemory& room) {
  print_formatted("cuda:{} {}: {} usable of {}\n", device, printable(name), format_size(room.usable),
                  format_size(room.total));
  if (room.host) {
    print_formatted(
        "  The driver says {} free. This device's memory is the host's own: the driver counts clean page "
        "cache as used, and keeps nothing back for the system.\n  {}\n",
        format_size(room.driver_free), room.host->describe(room.limit.value_or(room.total)));
  } else if (room.integrated) {
    print_formatted("  That is the driver's figure, which counts clean page cache as used.\n");
  }
  if (room.limit == room.usable) {
    print_formatted("  VRAMGUARD_LIMIT allows no more; the driver says {} free.\n",
                    format_size(room.driver_free));
  }
}

Json as_json(CUdevice device, const std::string& name, const DeviceMemory& room) {
  return {{"device", device},
          {"name", name},
          {"integrated", room.integrated},
          {"total_bytes", room.total},
          {"driver_free_bytes", room.driver_free},
          {"floor_bytes", room.host ? room.host->floor : 0},
          {"usable_bytes", room.usable},
          {"limit_bytes", room.limit ? Json(*room.limit) : Json()},
          {"host_available_bytes", room.host ? Json(room.host->available) : Json()},
          {"safe_share",
           room.host ? Json(room.host->safe_percent(room.limit.value_or(room.total)) / 100.0) : Json()}};
}

int show_free(bool json) {
  auto machine = Machine::open();
  if (!machine) return fail(machine.error());
  Json devices = Json::array();
  int status = 0;
  for (CUdevice device = 0; device < (*machine)->driver.device_count(); ++device) {
    const auto room = (*machine)->measure(device);
    if (!room) {
      status = fail(room.error());
    } else if (json) {
      devices.push_back(as_json(device, (*machine)->name_of(device), *room));
    } else {
      print_text(device, (*machine)->name_of(device), *room);
    }
  }
  if (json) print_json({{"format", 1}, {"devices", devices}});
  return status;
}

}  // namespace

Action declare_free(Flags flags) {
  auto launch = std::make_shared<Launch>(flags, Words{"--floor", "--limit", "--sim"});
  auto json = std::make_shared<bool>(false);
  flags.add_switch("--json", *json, "Print JSON");
  return [launch, json](const Words& /*program*/) {
    return launch->with_settings([&] { return show_free(*json); });
  };
}

}  // namespace vramguard::cli
