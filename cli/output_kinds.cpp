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

}  // namespace vramguard::cli
