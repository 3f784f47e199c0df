// A subcommand's flags. CLI11 parses them, and is kept out of the subcommands' files: it is slow to compile.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/result.hpp"

namespace CLI {
class App;
}

namespace vramguard::cli {

using Words = std::vector<std::string>;

/// Declares the flags of one subcommand. It owns nothing, and what a flag writes to must outlive the parsing.
class Flags {
 public:
  /// Takes a flag's value, or says what is wrong with it.
  using Take = std::function<Result<void>(const std::string& value)>;

  struct Name {
    std::string flag;
    std::string value;  ///< What the help calls the value.
  };

  explicit Flags(CLI::App& subcommand) : subcommand_(subcommand) {}

  void add_switch(const std::string& flag, bool& is_on, const std::string& help);
  void add_switch(const std::string& flag, const std::function<void()>& when_given, const std::string& help);

  /// `--flag`, for which `take` gets "true", or `--flag VALUE`.
  void add_switch_with_value(const std::string& flag, const Take& take, const std::string& help);

  void add(const Name& name, std::string& value, const std::string& help);
  void add(const Name& name, std::optional<std::string>& value, const std::string& help);
  void add(const Name& name, int& value, const std::string& help);
  void add(const Name& name, size_t& value, size_t least, size_t most, const std::string& help);

  /// `value` becomes empty if the flag stands alone.
  void add_with_optional_value(const Name& name, std::optional<std::string>& value, const std::string& help);

  /// Takes a duration above zero, in seconds unless it names its unit.
  void add_seconds(const std::string& flag, const std::function<void(double)>& take, const std::string& help);

  /// May be given more than once. `take` gets each value in turn.
  void add_repeatable(const Name& name, const Take& take, const std::string& help);

  /// One or more positional arguments.
  void add_operands(const std::string& name, Words& words, const std::string& help);

  /// Makes it an error to give both flags.
  void exclude(const std::string& flag, const std::string& other);

 private:
  CLI::App& subcommand_;
};

}  // namespace vramguard::cli
