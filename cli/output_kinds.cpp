#include "cli/output_kinds.hpp"

#include "common/format.hpp"
#include "common/text.hpp"
#include "record/record_file.hpp"

namespace vramguard::cli {
namespace {

bool is_page(std::string_view start) {
  return start.starts_with("<!doctype html>") && contains(start, "<title>vramguard");
}

/// The first packet names the events, each behind its field's tag and its length.
bool is_trace(std::string_view start) {
  return start.starts_with('\n') && contains(start, "\x12\x0dout of memory");
}

/// A dictionary in a pickle without frames. Python itself writes this protocol in frames.
bool is_torch_snapshot(std::string_view start) { return start.starts_with("\x80\x04}(X"); }

bool is_junit(std::string_view start) {
  return start.starts_with("<?xml") && contains(start, "<testsuite name=\"vramguard sweep");
}

bool is_metrics(std::string_view start) { return start.starts_with("# HELP vramguard_"); }

bool is_our_log(std::string_view start) {
  return contains(start, "Z vramguard[") || start.starts_with("vramguard: ");
}

bool is_plain_text(std::string_view start) { return !start.starts_with("#!") && !contains(start, {"\0", 1}); }

/// As `job.out`, `train.log.1` and `log.txt` are.
bool is_named_as_log(const std::string& path) {
  const std::string name = lowercase(file_name(path));
  const std::string_view ending = std::string_view(name).substr(name.rfind('.') + 1);
  if (ending == "log" || ending == "out" || ending == "err") return true;
  return contains(name, "log") && (ending == name || ending == "txt" || parse_count(ending));
}

}  // namespace

constexpr OutputKind kPageOutput{"page of vramguard's", is_page, /*is_private=*/true};
constexpr OutputKind kTraceOutput{"trace of vramguard's", is_trace, /*is_private=*/true};
constexpr OutputKind kTorchSnapshotOutput{"snapshot of vramguard's", is_torch_snapshot, /*is_private=*/true};
constexpr OutputKind kJunitOutput{"sweep's JUnit file", is_junit, /*is_private=*/true};
// A collector that runs as another user must go on reading it.
constexpr OutputKind kMetricsOutput{"file of vramguard's metrics", is_metrics, /*is_private=*/true,
                                    /*stays_shared=*/true};

Result<void> check_replaceable(std::string_view flag, const std::string& path, const OutputKind& kind) {
  if (record::is_record(path))
    return Error{formatted("{} would replace the record '{}'; name a file to write", flag, printable(path))};
  if (!would_replace_other_kind(path, kind)) return {};
  return Error{formatted("{} would replace '{}', which is not a {}; name another file, or remove that one",
                         flag, printable(path), kind.name)};
}

bool may_be_log(const std::string& path) {
  return !would_replace_other_kind(path, {"log", is_named_as_log(path) ? is_plain_text : is_our_log});
}

}  // namespace vramguard::cli
