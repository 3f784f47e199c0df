#include <memory>

#include "cli/command.hpp"
#include "cli/launch.hpp"
#include "record/this_run.hpp"

namespace vramguard::cli {

Action declare_run(Flags flags) {
  return [launch = std::make_shared<Launch>(flags)](const Words& program) {
    if (const auto error = launch->apply_settings()) return fail(*error, kWrongCall);
    if (const auto error = Launch::preload()) return fail(*error);
    record::begin_run();
    return Launch::exec(program);
  };
}

}  // namespace vramguard::cli
