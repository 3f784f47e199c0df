#include "common/log_kind.hpp"

#include "common/output_file.hpp"
#include "common/text.hpp"

namespace vramguard {
namespace {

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

bool may_be_log(const std::string& path) {
  return !would_replace_other_kind(path, {"log", is_named_as_log(path) ? is_plain_text : is_our_log});
}

}  // namespace vramguard
