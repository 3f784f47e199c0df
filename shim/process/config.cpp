#include "shim/process/config.hpp"

#include "common/process_local.hpp"

namespace vramguard {
namespace {

constinit Once<Config> loaded_config;

[[gnu::noinline]] const Config& load() {
  const LoadedSettings loaded = load_settings(environ);
  const Log log(loaded.settings.log_level, loaded.settings.log_file);
  if (loaded_config.offer(std::make_unique<Config>(loaded.settings, log))) {
    for (const auto& problem : loaded.bad_values) log.warn(problem + "; using the default");
    for (const auto& problem : loaded.unknown_variables) log.warn(problem);
  }
  return *loaded_config.peek();
}

}  // namespace

const Config& config() {
  const Config* loaded = loaded_config.peek();
  return loaded != nullptr ? *loaded : load();
}

}  // namespace vramguard
