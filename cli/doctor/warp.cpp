// Which Warp is installed. Python only says where it is: importing it takes seconds, and may start CUDA.

#include <algorithm>

#include "cli/doctor/checks.hpp"
#include "common/audited_warps.hpp"
#include "common/format.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

/// Ends its output with two fields, each after a zero: the interpreter, and Warp's folder or nothing.
/// The current folder is left out, since a script's imports do not look there.
constexpr const char* kLocate = R"(
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util, os
spec = importlib.util.find_spec("warp")
folder = os.path.dirname(spec.origin) if spec and spec.origin and spec.submodule_search_locations else ""
sys.stdout.flush()
os.write(1, os.fsencode("\0" + sys.executable + "\0" + folder))
os._exit(0)
)";

struct Location {
  std::string python;
  std::string folder;
};

Result<Location> locate_warp(const std::optional<std::string>& python, Seconds timeout) {
  const ChildResult child = run_python(python, kLocate, timeout);
  if (child.ending.failed()) return Error{"a trial " + child.ending.error().message};
  const std::string& output = child.output;
  if (std::ranges::count(output, '\0') < 2) return Error{"it does not answer as Python would"};
  const size_t second = output.rfind('\0');
  const size_t first = output.rfind('\0', second - 1);
  return Location{output.substr(first + 1, second - first - 1), output.substr(second + 1)};
}

/// From the line `version: str = "1.2.3"`. Warp checks its native library against the same one.
std::optional<std::string> version_in(const std::string& folder) {
  const std::string config = read_file(folder + "/config.py").value_or("");
  for (const std::string_view line : split(config, '\n')) {
    if (line.substr(0, line.find_first_of(" :=")) != "version") continue;
    if (const auto pieces = split(line, '"'); pieces.size() > 1) return std::string(pieces[1]);
  }
  return std::nullopt;
}

}  // namespace

Finding check_warp(const std::optional<std::string>& python, Seconds timeout) {
  const std::string other_python = "name the Python that runs your Warp programs with --python";
  const auto found = locate_warp(python, timeout);
  if (!found) {
    return {"warp", python ? Verdict::warning : Verdict::note, "cannot ask Python; " + found.error().message,
            "To check Warp, " + other_python + "."};
  }
  if (found->folder.empty()) {
    return {"warp", Verdict::note, found->python + " has no Warp",
            "Only the guard needs it. If you use Warp, " + other_python + "."};
  }
  const auto version = version_in(found->folder);
  if (version && std::ranges::count(kAuditedWarps, *version) > 0)
    return {"warp", Verdict::ok, formatted("{} in {} is audited", *version, found->folder)};
  return {"warp", Verdict::ok,
          formatted("{} in {} is guarded; it is not audited, so no call is refused before entry",
                    version.value_or("an unknown version"), found->folder)};
}

}  // namespace vramguard::cli
