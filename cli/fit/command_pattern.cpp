#include "cli/fit/command_pattern.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/text.hpp"

namespace vramguard::cli {
namespace {

constexpr std::string_view kPlace = "{}";
constexpr std::string_view kEscapedPlace = "{{}}";

std::string filled(std::string_view word, uint64_t number) {
  std::string text;
  while (!word.empty()) {
    const bool is_escaped = word.starts_with(kEscapedPlace);
    const bool is_place = word.starts_with(kPlace);
    text += is_place ? std::to_string(number) : std::string(is_escaped ? kPlace : word.substr(0, 1));
    word.remove_prefix(is_escaped ? kEscapedPlace.size() : is_place ? kPlace.size() : 1);
  }
  return text;
}

bool has_place(const std::string& word) { return filled(word, 0) != filled(word, 1); }

bool is_assignment(const std::string& word) {
  const auto end = std::ranges::find_if_not(
      word, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
  return end != word.begin() && end != word.end() && *end == '=' &&
         std::isdigit(static_cast<unsigned char>(word.front())) == 0;
}

}  // namespace

Result<CommandPattern> CommandPattern::parse(const Words& words) {
  CommandPattern pattern;
  const auto program = std::ranges::find_if_not(words, is_assignment);
  if (program == words.end()) return Error{"name a program after the variables"};
  pattern.assignments_.assign(words.begin(), program);
  pattern.program_.assign(program, words.end());
  for (const std::string& word : pattern.assignments_) {
    if (word.starts_with("VRAMGUARD_"))
      return Error{"'" + printable(word) + "' would override what fit sets; give it as a flag, before --"};
  }
  pattern.takes_number_ = std::ranges::any_of(words, has_place);
  if (pattern.takes_number_) return pattern;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const size_t equals = variable.find('=');
    if (equals == std::string_view::npos || variable.substr(equals + 1) != kPlace) continue;
    pattern.inherited_.emplace_back(variable.substr(0, equals));
    pattern.assignments_.emplace(pattern.assignments_.begin(), variable);
    pattern.takes_number_ = true;
  }
  return pattern;
}

Words CommandPattern::program(uint64_t number) const {
  Words words;
  for (const std::string& word : program_) words.push_back(filled(word, number));
  return words;
}

Children::Variables CommandPattern::variables(uint64_t number) const {
  Children::Variables variables;
  for (const std::string& word : assignments_) {
    const size_t equals = word.find('=');
    variables[word.substr(0, equals)] = filled(word.substr(equals + 1), number);
  }
  return variables;
}

Words CommandPattern::as_typed(uint64_t number) const {
  Words words(assignments_.empty() ? 0 : 1, "env");
  for (const Words* part : {&assignments_, &program_}) {
    for (const std::string& word : *part) words.push_back(filled(word, number));
  }
  return words;
}

}  // namespace vramguard::cli
