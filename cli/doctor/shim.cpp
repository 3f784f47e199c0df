// Whether the loader preloads the shim. If it cannot, it only prints a line, and the program runs unguarded.
#include <dlfcn.h>

#include "cli/command.hpp"
#include "cli/doctor/checks.hpp"
#include "cli/launch.hpp"
#include "common/format.hpp"
#include "common/real_dlsym.hpp"

namespace vramguard::cli {

/// It does not start with `VRAMGUARD_`, which is for settings.
constexpr const char* kAskedVariable = "DOCTORED_BY_VRAMGUARD";

std::optional<int> answer_shim_check() {
  if (std::getenv(kAskedVariable) == nullptr) return std::nullopt;
  const void* function = real_dlsym()(RTLD_DEFAULT, "vramguard_usage");
  Dl_info library{};
  if (function == nullptr || dladdr(function, &library) == 0) return 1;
  print_formatted("{}", library.dli_fname);
  return 0;
}

Finding check_shim(Seconds timeout) {
  const ChildResult child = run_in_child(timeout, [](Report /*unused*/) {
    unsetenv("VRAMGUARD_SIM");
    setenv(kAskedVariable, "1", 1);
    const auto preloaded = Launch::preload();
    return preloaded.failed() ? fail(preloaded.error()) : Launch::exec({"/proc/self/exe", "doctor"});
  });
  if (!child.ending.failed()) return {"shim", Verdict::ok, child.output + " loads"};
  return {"shim", Verdict::failure, "it does not load; a trial " + child.ending.error().message,
          "Install vramguard again, under a path with no colon or semicolon, on a file system that is not "
          "mounted noexec."};
}

}  // namespace vramguard::cli
