// Whole records, as JSON.
#pragma once

#include <ostream>

#include "cli/render/ranks.hpp"
#include "cli/render/site.hpp"

namespace vramguard::cli {

/// Prints `{"format": 1, "records": [...], "warnings": [...]}` piece by piece, so that it needs the memory of
/// one record, however many there are.
class JsonReport {
 public:
  explicit JsonReport(std::ostream& out);

  /// With every site.
  void add(const record::Run& run, Symbols& symbols);

  void finish(const std::vector<std::string>& warnings);

 private:
  /// With each line after the first indented by `depth` levels.
  void print(const Json& json, size_t depth);

  std::ostream& out_;
  bool is_empty_ = true;
};

}  // namespace vramguard::cli
