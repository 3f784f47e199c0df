#pragma once

#include "cli/runner/children.hpp"

namespace vramguard::cli {

/// The user's command, in which `{}` stands for a number.
class CommandPattern {
 public:
  /// Leading `NAME=VALUE` words set variables, as in a shell. If no word has `{}`, the variables of this
  /// process whose whole value is `{}` take the number.
  static Result<CommandPattern> parse(const Words& words);

  bool takes_number() const { return takes_number_; }

  /// The names of this process's variables that take the number.
  const Words& inherited() const { return inherited_; }

  Words program(uint64_t number) const;
  Children::Variables variables(uint64_t number) const;

  /// As `vramguard run` would take it.
  Words as_typed(uint64_t number) const;

 private:
  Words assignments_;
  Words program_;
  Words inherited_;
  bool takes_number_ = false;
};

}  // namespace vramguard::cli
