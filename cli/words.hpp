// A first pass over the command line. It refuses the mistakes that CLI11 would misread, and splits off the
// program's own words, which CLI11 must not see: it would split one such as `[a,b]`.
#pragma once

#include "cli/flags.hpp"
#include "common/function_ref.hpp"

namespace vramguard::cli {

/// What one of a subcommand's flags takes.
struct FlagShape {
  std::string value_name;  ///< Empty for a switch, and for a flag that the subcommand does not have.
  bool needs_value = false;
  bool may_take_size = false;  ///< It is a switch too, as `--spill` is.
};

struct SplitWords {
  Words own;      ///< The subcommand's name, its flags and its operands.
  Words program;  ///< The program and its arguments, untouched.
};

/// Splits `words`, which start with the subcommand's name. An error describes a mistake in them.
Result<SplitWords> split_call(const Words& words, bool runs_a_program,
                              FunctionRef<FlagShape(const std::string& flag)> shape_of);

}  // namespace vramguard::cli
