#pragma once

#include <string>
#include <string_view>

#include "common/immovable.hpp"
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

/// Owns an output file that a user asked for, while it is being written.
///
/// It is written to a draft, which replaces the old file only once it is complete, only if the old file is of
/// the same kind, and with the old file's mode unless it is private. A device, a pipe, and the file that
/// standard output or error goes to, are written directly.
class OutputFile : Immovable {
 public:
  explicit OutputFile(std::string path, OutputKind kind = {});
  ~OutputFile();

  /// Buffers the bytes. If a write fails, `finish` reports it.
  void write(std::string_view bytes);

  /// Flushes, and puts the file in place. A failure also sets `errno`.
  Result<void> finish();

 private:
  void start_draft();
  void name_draft();
  void flush();
  void put(std::string_view bytes);

  std::string path_;
  OutputKind kind_;
  std::string target_;  // `path_` with symbolic links resolved.
  std::string draft_;
  bool is_nameless_ = false;
  std::string pending_;
  int file_ = -1;
  int cause_ = 0;
};

}  // namespace vramguard
