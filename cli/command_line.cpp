// The only file that includes CLI11.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <iostream>

#include "cli/command.hpp"
#include "cli/words.hpp"
#include "common/durations.hpp"
#include "common/format.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

auto checked_by(const Flags::Take& take) {
  return [take](const std::string& value) {
    if (const auto result = take(value); result.failed()) throw CLI::ValidationError(result.error().message);
  };
}

/// In decimal. CLI11 would read `010` as eight.
template <class Number>
void add_number(CLI::App& subcommand, const Flags::Name& name, Number& value, Number least, Number most,
                const std::string& help) {
  const auto take = [flag = name.flag.substr(name.flag.find("--")), &value, least,
                     most](const std::string& given) {
    const std::string_view text = trim(given);
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error == std::errc() && end == text.end() && value >= least && value <= most) return;
    const std::string range =
        most == std::numeric_limits<Number>::max() ? "" : formatted(" from {} to {}", least, most);
    throw CLI::ValidationError(
        formatted("{} '{}': expected a whole number{}", flag, printable(given), range));
  };
  subcommand.add_option_function<std::string>(name.flag, take, help)->type_name(name.value);
}

FlagShape shape_of(const CLI::App& subcommand, const std::string& flag) {
  const CLI::Option* option = subcommand.get_option_no_throw(flag);
  if (option == nullptr) return {};
  const auto settings = all_settings();
  const auto setting = std::ranges::find(settings, flag, &Setting::flag);
  if (setting != settings.end() && setting->has_optional_value()) return {"SIZE", false, true};
  if (option->get_items_expected_max() == 0) return {};
  const std::string name = option->get_type_name();
  return {name.substr(0, name.find(':')), option->get_items_expected_min() > 0};
}

}  // namespace

void Flags::add_switch(const std::string& flag, bool& is_on, const std::string& help) {
  subcommand_.add_flag(flag, is_on, help);
}

void Flags::add_switch(const std::string& flag, const std::function<void()>& when_given,
                       const std::string& help) {
  subcommand_.add_flag_callback(flag, when_given, help);
}

void Flags::add_switch_with_value(const std::string& flag, const Take& take, const std::string& help) {
  subcommand_.add_flag(flag, help)->each(checked_by(take));
}

void Flags::add(const Name& name, std::string& value, const std::string& help) {
  subcommand_.add_option(name.flag, value, help)->type_name(name.value);
}

void Flags::add(const Name& name, std::optional<std::string>& value, const std::string& help) {
  subcommand_.add_option(name.flag, value, help)->type_name(name.value);
}

void Flags::add(const Name& name, int& value, const std::string& help) {
  add_number(subcommand_, name, value, std::numeric_limits<int>::min(), std::numeric_limits<int>::max(),
             help);
}

void Flags::add(const Name& name, size_t& value, size_t least, size_t most, const std::string& help) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): it loses track of a std::function in CLI11
  add_number(subcommand_, name, value, least, most, help);
}

void Flags::add_with_optional_value(const Name& name, std::optional<std::string>& value,
                                    const std::string& help) {
  const auto take = [&value](const std::string& given) { value = given; };
  subcommand_.add_option_function<std::string>(name.flag, take, help)->type_name(name.value)->expected(0, 1);
}

void Flags::add_seconds(const std::string& flag, const std::function<void(double)>& take,
                        const std::string& help) {
  const auto check_and_take = [flag, take](const std::string& given) {
    const auto duration = parse_duration(given);
    if (!duration || duration->count() == 0) {
      throw CLI::ValidationError(
          formatted("{} '{}': {}", flag, printable(given),
                    duration ? "expected seconds above zero" : duration.error().message));
    }
    take(duration->count());
  };
  subcommand_.add_option_function<std::string>(flag, check_and_take, help)->type_name("DURATION");
}

void Flags::add_repeatable(const Name& name, const Take& take, const std::string& help) {
  subcommand_.add_option(name.flag, help)->type_name(name.value)->take_all()->each(checked_by(take));
}

void Flags::add_operands(const std::string& name, Words& words, const std::string& help) {
  subcommand_.add_option(name, words, help)->required();
}

void Flags::exclude(const std::string& flag, const std::string& other) {
  subcommand_.get_option(flag)->excludes(other);
}

int run_command_line(std::span<const Command> commands, Words words) {
  CLI::App app("Makes a full GPU safe for unmodified programs.", "vramguard");
  app.set_version_flag("--version", "vramguard " VRAMGUARD_VERSION);
  std::vector<Action> actions;
  for (const Command& command : commands)
    actions.push_back(command.declare(Flags(*app.add_subcommand(command.name, command.help))));
  const auto chosen = std::ranges::find(commands, words.empty() ? "" : words.front(), &Command::name);
  const bool runs_a_program = chosen != commands.end() && chosen->runs_a_program;
  Words program;
  if (chosen != commands.end()) {
    const CLI::App& subcommand = *app.get_subcommand(chosen->name);
    const auto call = split_call(words, runs_a_program,
                                 [&](const std::string& flag) { return shape_of(subcommand, flag); });
    if (!call) return fail(call.error(), kUsageError);
    words = call->own;
    program = call->program;
  }
  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  if (chosen == commands.end()) {
    std::cerr << app.help();
    return kUsageError;
  }
  if (runs_a_program && program.empty())
    return fail({"name a program: vramguard " + words.front() + " [flags] -- CMD"}, kUsageError);
  return actions[chosen - commands.begin()](program);
}

}  // namespace vramguard::cli
