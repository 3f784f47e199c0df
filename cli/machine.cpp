#include "cli/machine.hpp"

#include <dlfcn.h>

#include "cli/launch.hpp"
#include "common/format.hpp"
#include "common/real_dlsym.hpp"
#include "cuda/scopes.hpp"
#include "planner/free_memory.hpp"

namespace vramguard::cli {

Machine::Machine(Settings given, void* library)
    : settings(std::move(given)),
      driver([&](const char* name) { return real_dlsym()(library, name); }),
      is_simulated(real_dlsym()(library, "vramguard_simulated_driver") != nullptr) {}

Result<std::unique_ptr<Machine>> Machine::load() {
  Settings settings = load_settings(environ).settings;
  const auto path = settings.sim.empty() ? std::string("libcuda.so.1") : simulated_driver(settings.sim);
  if (!path) return path.error();
  void* library = dlopen(path->c_str(), RTLD_LAZY);
  if (library == nullptr) return Error{formatted("no CUDA driver: {}. --sim l4 plays one", dlerror())};
  return std::make_unique<Machine>(std::move(settings), library);
}

Result<std::unique_ptr<Machine>> Machine::open() {
  auto machine = load();
  if (!machine) return machine;
  if (const CUresult status = (*machine)->driver.cuInit(0); status != CUDA_SUCCESS) {
    return Error{"the CUDA driver does not start: " + (*machine)->driver.describe(status)};
  }
  return machine;
}

Result<void> Machine::check_device(int device) const {
  const int count = driver.device_count();
  if (device >= 0 && device < count) return {};
  return Error{formatted("--device {}: the devices are numbered 0 to {}", device, count - 1)};
}

std::string Machine::name_of(CUdevice device) const {
  std::array<char, 256> name{};
  driver.cuDeviceGetName(name.data(), name.size(), device);
  return name.data();
}

Result<DeviceMemory> Machine::measure(CUdevice device, uint64_t taken) {
  DeviceMemory room{.integrated = floor.applies(device)};
  driver.cuDeviceTotalMem(&room.total, device);
  const InPrimaryContext context(driver, device);
  if (context.status() == CUDA_SUCCESS) {
    driver.cuMemGetInfo(&room.driver_free, &room.total);
  } else if (context.status() != CUDA_ERROR_OUT_OF_MEMORY) {  // Too full for a context is nothing free.
    return Error{formatted("cannot use cuda:{}: {}", device, driver.describe(context.status()))};
  }
  if (room.integrated) room.host = floor.room(taken);
  DeviceView view{room.driver_free, room.total};
  if (room.host) view = view.on_host(room.host->usable);
  if (settings.limit) {
    room.limit = settings.limit->within(room.total);
    view = view.within(*room.limit, taken);
  }
  room.usable = view.free;
  return room;
}

}  // namespace vramguard::cli
