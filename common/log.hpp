#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace vramguard {

enum class LogLevel : uint8_t { debug, info, warn, error, off };

/// Writes messages to standard error or to a file.
///
/// It keeps no lock, buffer or open file between messages, so it works across `fork`, during exit, and in
/// programs that close descriptors they do not know. A message that cannot be written never harms the
/// program.
class Log {
 public:
  /// An empty `file` means standard error, which is also where messages go if `file` cannot be written.
  Log(LogLevel level, std::string file) : level_(level), file_(std::move(file)) {}

  bool wants(LogLevel level) const { return level >= level_; }
  void write(LogLevel level, std::string_view message) const noexcept;

  void write_in_signal_handler(std::string_view error) const noexcept;

  void info(std::string_view message) const noexcept { write(LogLevel::info, message); }
  void warn(std::string_view message) const noexcept { write(LogLevel::warn, message); }

 private:
  LogLevel level_;
  std::string file_;
};

}  // namespace vramguard
