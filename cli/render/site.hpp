// A site of a record, for people and for programs.
#pragma once

#include "cli/render/json.hpp"
#include "cli/render/symbols.hpp"
#include "record/record_reader.hpp"

namespace vramguard::cli {

struct SiteView {
  SiteView(const record::Site& site, Symbols& symbols);

  /// `@0123456789ab wp_bvh_create_device at sim.py:12 in main, via newton/_src/sim/builder.py:90 in
  /// finalize`.
  std::string title() const;

  /// A line for each frame of `brief_stack`.
  std::string indented_stack() const;

  Json json() const;

  record::SiteBlock figures;
  std::string name;
  std::string library;
  std::string holder;
  std::string native;
  std::string line;                      ///< The user's own, as far as that can be told.
  std::string library_line;              ///< The innermost of the library that `line` called, if any.
  std::vector<std::string> stack;        ///< Whole, innermost first.
  std::vector<std::string> brief_stack;  ///< Without libffi, ctypes, the interpreter and template arguments.
};

/// The words as a shell would take them.
std::string command_line(const std::vector<std::string>& words);

}  // namespace vramguard::cli
