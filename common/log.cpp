// The only file that includes spdlog, which is compiled in. Only its formatter is used, which takes no lock.
#include "common/log.hpp"

#include <fcntl.h>
#include <spdlog/details/log_msg.h>
#include <spdlog/pattern_formatter.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "common/descriptor.hpp"
#include "common/format.hpp"
#include "common/harmless_write.hpp"
#include "common/result.hpp"

namespace vramguard {
namespace {

/// Several processes may share a file, so its lines say which one spoke, and when.
constexpr const char* kFilePattern = "%Y-%m-%dT%TZ %n[%P]: %l: %v";
constexpr const char* kStandardErrorPattern = "%n: %l: %v";

std::string format_line(const char* pattern, LogLevel level, std::string_view message) {
  static constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                      spdlog::level::err, spdlog::level::off};
  const spdlog::details::log_msg entry("vramguard", kLevels.at(static_cast<size_t>(level)),
                                       spdlog::string_view_t(message.data(), message.size()));
  spdlog::memory_buf_t line;
  spdlog::pattern_formatter(pattern, spdlog::pattern_time_type::utc).format(entry, line);
  return {line.data(), line.size()};
}

/// Returns 0 or the cause. Opening a pipe that has no reader fails, where it would otherwise wait.
int append_to(const std::string& path, std::string_view line) {
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666));
  return file.get() < 0 ? errno : write_harmlessly(file.get(), line);
}

void print(std::string_view line) {
  if (has_standard_error()) write_harmlessly(STDERR_FILENO, line);
}

}  // namespace

void Log::write(LogLevel level, std::string_view message) const noexcept {
  if (!wants(level)) return;
  const int programs_errno = errno;
  // With no memory left, nothing can be logged.
  ignore_exceptions([&] {
    const int cause = file_.empty() ? 0 : append_to(file_, format_line(kFilePattern, level, message));
    if (cause != 0) {
      const char* verb = access(file_.c_str(), W_OK) == 0 ? "write" : "open";
      print(format_line(kStandardErrorPattern, LogLevel::warn,
                        formatted("cannot {} the log file '{}': {}", verb, file_, std::strerror(cause))));
    }
    if (cause != 0 || file_.empty()) print(format_line(kStandardErrorPattern, level, message));
  });
  errno = programs_errno;
}

void Log::write_in_signal_handler(std::string_view error) const noexcept {
  if (!wants(LogLevel::error)) return;
  constexpr std::string_view kStart = "vramguard: error: ";
  std::array<char, PIPE_BUF> text{};
  size_t size = kStart.copy(text.data(), text.size());
  size += error.copy(text.data() + size, text.size() - size - 1);
  text[size++] = '\n';
  const std::string_view line(text.data(), size);
  if (file_.empty() || append_to(file_, line) != 0) print(line);
}

}  // namespace vramguard
