#include "shim/process/config.hpp"

#include "common/log_kind.hpp"
#include "common/process_local.hpp"
#include "common/text.hpp"

namespace vramguard {
namespace {

constinit Once<Config> loaded_config;

/// A line that is appended to a record, a script or data would damage it.
void refuse_other_kind_of_log(LoadedSettings& loaded) {
  std::string& path = loaded.settings.log_file;
  if (path.empty() || may_be_log(path)) return;
  loaded.bad_values.push_back("VRAMGUARD_LOG_FILE='" + printable(path) + "': that file is not a log");
  path.clear();
}

[[gnu::noinline]] const Config& load() {
  LoadedSettings loaded = load_settings(environ);
  refuse_other_kind_of_log(loaded);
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
