#include "cli/report/records.hpp"

#include <filesystem>
#include <map>
#include <set>

#include "cli/command.hpp"
#include "cli/render/origins.hpp"
#include "common/format.hpp"
#include "common/text.hpp"
#include "record/naming.hpp"

namespace vramguard::cli {
namespace {

namespace fs = std::filesystem;

/// Empty if no event is missing, or if the warning that the record is truncated covers it.
std::string lack_of_events(const record::Run& run) {
  if (!run.history) return run.is_cut ? "" : "has no events, which a process keeps only under --report";
  const record::History& history = *run.history;
  if (const uint64_t damaged = history.count_damaged_events())
    return formatted("has {} damaged events, which are left out, so later levels may be wrong", damaged);
  if (history.events_lost == 0) return "";
  if (history.is_piped) return "is a pipe, and events can be read only from a file";
  return formatted("has only the latest {} of {} events{}", history.events_kept, history.events,
                   history.is_cut ? "" : "; --report-events sets how many are kept");
}

/// Finds the records that processes wrote beside a name that was taken: `run.vg.4012` for `run.vg`.
class Neighbours {
 public:
  explicit Neighbours(const Words& given) {
    for (const std::string& file : given) given_.insert(fs::path(file).lexically_normal());
  }

  /// Warns of records of the same run that were not named. Empty if there are none.
  std::string describe(const std::string& file, uint64_t run_id) {
    const fs::path path = fs::path(file).lexically_normal();
    const std::string start = path.filename().string() + ".";
    const std::set<std::string>& names = names_in(path.parent_path());
    size_t count = 0;
    for (auto name = names.lower_bound(start); name != names.end() && name->starts_with(start); ++name) {
      const fs::path other = path.parent_path() / *name;
      const bool is_numbered = name->find_first_not_of("0123456789.", start.size()) == std::string::npos;
      if (run_id != 0 && is_numbered && !given_.contains(other) && record::run_id_of(other) == run_id)
        ++count;
    }
    if (count == 0) return "";
    return formatted("has {} of its run beside it; to see all: vramguard report {}*",
                     count_of(count, "more record"), printable(shell_quoted(file)));
  }

 private:
  const std::set<std::string>& names_in(const fs::path& folder) {
    const auto [entry, is_new] = folders_.try_emplace(folder);
    if (!is_new) return entry->second;
    std::error_code error;
    for (fs::directory_iterator file(folder.empty() ? "." : folder, error); !error && file != end(file);
         file.increment(error)) {
      entry->second.insert(file->path().filename());
    }
    return entry->second;
  }

  std::set<fs::path> given_;
  std::map<fs::path, std::set<std::string>> folders_;
};

}  // namespace

Records read_records(const Words& files, bool needs_events, FunctionRef<void(record::Run&)> on_read) {
  Records records;
  const auto warn = [&](const std::string& text) { say("warning: " + records.warnings.emplace_back(text)); };
  Neighbours neighbours(files);
  std::set<std::string> unread_pythons;
  for (const std::string& file : files) {
    auto run = record::read(file);
    if (!run) {
      say(run.error().message);
      continue;
    }
    for (const std::string& trouble :
         {std::string(run->is_cut ? "is cut short or damaged; this is what could be read" : ""),
          needs_events ? lack_of_events(*run) : "", describe_later_run(*run),
          neighbours.describe(file, run->run.id)}) {
      if (!trouble.empty()) warn("'" + printable(file) + "' " + trouble);
    }
    if (!run->unread_python.empty() && unread_pythons.insert(run->unread_python).second)
      warn(describe_unread_python(run->unread_python));
    on_read(records.runs.emplace_back(std::move(*run)));
  }

  if (const std::string mixture = describe_mixture(as_ranks(records.runs)); !mixture.empty()) warn(mixture);
  return records;
}

void drop_details(record::Run& run) {
  run.sites = std::vector<record::Site>();
  if (!run.history) return;
  run.history->samples = std::vector<record::Sample>();
  run.history->marks = {};
}

}  // namespace vramguard::cli
