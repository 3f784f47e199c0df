#include "cli/doctor/child.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <sstream>
#include <system_error>

#include "cli/command.hpp"
#include "cli/launch.hpp"
#include "common/descriptor.hpp"
#include "common/format.hpp"
#include "common/poll.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

/// Owns an anonymous file that a child writes to. Unlike a pipe it never fills, and can be read to its end
/// even if a grandchild keeps it open.
class Transcript {
 public:
  Transcript() {
    if (file_.get() < 0) throw std::system_error(errno, std::generic_category(), "cannot start a check");
  }

  int descriptor() const { return file_.get(); }

  std::string text() const {
    std::string all(static_cast<size_t>(std::max<off_t>(lseek(descriptor(), 0, SEEK_END), 0)), '\0');
    all.resize(static_cast<size_t>(std::max<ssize_t>(pread(descriptor(), all.data(), all.size(), 0), 0)));
    return all;
  }

 private:
  Descriptor file_{memfd_create("doctor", MFD_CLOEXEC)};
};

std::string encode(const Finding& finding) {
  return formatted("{1} {2} {3}{0}{4}{0}{5}{0}", '\0', static_cast<int>(finding.verdict),
                   finding.device.value_or(-1), finding.check, finding.summary, finding.advice);
}

std::vector<Finding> decode(const std::string& text) {
  std::vector<Finding> findings;
  std::istringstream stream(text);
  const auto read = [&](std::string& field) { return !std::getline(stream, field, '\0').fail(); };
  for (int verdict = 0, device = 0; stream >> verdict >> device >> std::ws;) {
    Finding finding{.verdict = static_cast<Verdict>(verdict)};
    if (device >= 0) finding.device = device;
    if (read(finding.check) && read(finding.summary) && read(finding.advice)) findings.push_back(finding);
  }
  return findings;
}

[[noreturn]] void child_main(FunctionRef<int(Report)> body, const Transcript& output,
                             const Transcript& errors, const Transcript& findings) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (nothing.get() >= 0) dup2(nothing.get(), STDIN_FILENO);
  dup2(output.descriptor(), STDOUT_FILENO);
  dup2(errors.descriptor(), STDERR_FILENO);
  try {
    _exit(body([&](const Finding& finding) {
      const std::string text = encode(finding);
      if (write(findings.descriptor(), text.data(), text.size()) < 0) _exit(1);
    }));
  } catch (const std::exception& error) {
    _exit(fail({error.what()}));
  }
}

Result<void> wait_for(pid_t child, Seconds timeout) {
  using namespace std::chrono_literals;
  int status = 0;
  const auto has_ended = [&] { return waitpid(child, &status, WNOHANG) == child; };
  if (!poll_until(std::chrono::ceil<std::chrono::milliseconds>(std::min<Seconds>(timeout, 24h)), has_ended)) {
    kill(child, SIGKILL);
    poll_until(1s, has_ended);  // One that is stuck inside the kernel's driver does not die.
    return Error{formatted("did not end within {} s", timeout.count())};
  }
  if (WIFSIGNALED(status))
    return Error{formatted("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))};
  if (WEXITSTATUS(status) != 0) return Error{formatted("exited with {}", WEXITSTATUS(status))};
  return {};
}

}  // namespace

ChildResult run_in_child(Seconds timeout, FunctionRef<int(Report)> body) {
  const Transcript output;
  const Transcript errors;
  const Transcript findings;
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a check");
  if (child == 0) child_main(body, output, errors, findings);

  Result<void> ending = wait_for(child, timeout);
  const std::string said = errors.text();
  if (auto lines = split(said, '\n'); ending.failed() && !lines.empty()) {
    constexpr std::string_view kOurs = "vramguard: ";
    if (lines.back().starts_with(kOurs)) lines.back().remove_prefix(kOurs.size());
    ending = Error{ending.error().message + ": " + std::string(lines.back())};
  }
  return {output.text(), ending, decode(findings.text())};
}

ChildResult run_python(const std::optional<std::string>& python, const char* script, Seconds timeout) {
  return run_in_child(timeout, [&](Report /*unused*/) {
    if (!python) execlp("python3", "python3", "-c", script, nullptr);
    return Launch::exec({python.value_or("python"), "-c", script});
  });
}

}  // namespace vramguard::cli
