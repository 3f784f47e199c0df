// Whether the shim can read this Python's frames.

#include "cli/doctor/checks.hpp"
#include "common/text.hpp"
#include "record/naming.hpp"
#include "record/python_stack.hpp"

namespace vramguard::cli {

/// Ends its output with a zero and its version, and then with whatever makes it other than the usual CPython.
constexpr const char* kDescribe = R"py(
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import os, sysconfig
text = sys.version.split()[0]
if sys.implementation.name != "cpython":
    text += " (" + sys.implementation.name + ")"
elif sysconfig.get_config_var("Py_GIL_DISABLED"):
    text += " (free-threaded)"
elif sysconfig.get_config_var("Py_TRACE_REFS") and sys.version_info < (3, 13):
    text += " (reference-tracing)"
sys.stdout.flush()
os.write(1, os.fsencode("\0" + text))
os._exit(0)
)py";

std::optional<Finding> check_python(const std::optional<std::string>& python, Seconds timeout) {
  const ChildResult child = run_python(python, kDescribe, timeout);
  const size_t zero = child.output.rfind('\0');
  if (child.ending.failed() || zero == std::string::npos) return std::nullopt;
  const std::string version = child.output.substr(zero + 1);
  if (PythonStack::knows(version) && !version.ends_with(')'))
    return Finding{"python", Verdict::ok, "the frames of Python " + version + " can be read"};
  return Finding{
      "python", Verdict::warning, describe_unread_python("Python " + version),
      "Reports then name machine code, and sweep finds fewer sites. The usual builds of CPython 3.10 to "
      "3.15 can be read."};
}

}  // namespace vramguard::cli
