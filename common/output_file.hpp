#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/result.hpp"

namespace vramguard {

/// What an output holds, which decides what it may replace and who may read it.
struct OutputKind {
  std::string_view name;  ///< As in "it is not a vramguard page".
  /// Whether a file that starts so is of this kind. Gets up to 4 KiB. Null takes every file for one.
  bool (*recognizes)(std::string_view start) = nullptr;
  bool is_private = false;    ///< The file is for its owner alone, whatever the umask.
  bool stays_shared = false;  ///< A private one keeps the mode that its owner has given it since.
};

/// Whether writing `path` would destroy a file of another kind, or one that cannot be read. An empty file is
/// of every kind.
bool would_replace_other_kind(const std::string& path, const OutputKind& kind);

/// A file that a user asked for, written piece by piece. It takes the place of the old one only once it is
/// whole, only if that is of its own kind, and keeps its mode unless it is private. A device, a pipe, and the
/// file that standard output or error goes to, are written to directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path, OutputKind kind = {});
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// A failure is kept for `finish`.
  void write(std::string_view bytes);

  /// Sets `errno` too.
  std::optional<Error> finish();

 private:
  void start_draft();
  void name_draft();
  void flush();
  void put(std::string_view bytes);

  std::string path_;
  OutputKind kind_;
  std::string target_;  // Past any link.
  std::string draft_;
  bool is_nameless_ = false;
  std::string pending_;
  int file_ = -1;
  int cause_ = 0;
};

}  // namespace vramguard
