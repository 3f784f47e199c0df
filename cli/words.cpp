#include "cli/words.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "common/format.hpp"
#include "common/settings.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

using Rest = std::span<const std::string>;

/// `--`, `--limit` and `-j` do. `-1`, `-` and the pattern `---` do not.
bool looks_like_flag(std::string_view word) {
  if (!word.starts_with('-')) return false;
  const std::string_view name = word.substr(word.starts_with("--") ? 2 : 1);
  return word == "--" || (!name.empty() && std::isalpha(static_cast<unsigned char>(name.front())) != 0);
}

bool may_be_program(const std::string& word) {
  const char* path = std::getenv("PATH");
  if (word.empty()) return false;
  if (word.find('/') != std::string::npos || path == nullptr || access(word.c_str(), X_OK) == 0) return true;
  return std::ranges::any_of(split(path, ':'), [&](std::string_view folder) {
    return access((std::string(folder) + "/" + word).c_str(), X_OK) == 0;
  });
}

/// A word before `--` that names no program was meant for us, as in `--no-guard off -- CMD`.
bool starts_with_stray_word(Rest rest) {
  return std::ranges::count(rest, "--") > 0 && !rest.front().starts_with('-') &&
         !may_be_program(rest.front());
}

/// `--spill 1G CMD` and `--spill true -- CMD` give the flag a value. `--spill true` runs `true`.
bool starts_with_spills_value(Rest rest) {
  if (rest.empty()) return false;
  const std::string& word = rest.front();
  const bool starts_as_number = word.find_first_of("0123456789") == 0;
  if (parse_size(word) || (starts_as_number && !may_be_program(word))) return true;
  if (parse_switch(word)) return !may_be_program(word) || std::ranges::count(rest, "--") > 0;
  return starts_with_stray_word(rest);
}

Error empty_value(const std::string& flag, const FlagShape& shape) {
  const std::string wanted = shape.may_take_size ? "size" : lowercase(shape.value_name);
  const bool is_noun = wanted == "size" || wanted == "file";
  return {formatted("{} '': expected a {}, but it is empty; is a variable unset?", flag,
                    is_noun ? wanted : "value")};
}

/// Moves the flag at the front of `rest`, with its value, to `own`.
Result<void> take_flag(Rest& rest, Words& own, FunctionRef<FlagShape(const std::string&)> shape_of) {
  const std::string& word = rest.front();
  rest = rest.subspan(1);
  own.push_back(word);
  const std::string flag = word.substr(0, word.find('='));
  const FlagShape shape = shape_of(flag);
  if (flag != word) return word == flag + "=" ? empty_value(flag, shape) : Result<void>();

  const bool has_value = shape.may_take_size
                             ? starts_with_spills_value(rest)
                             : !shape.value_name.empty() && !rest.empty() && !looks_like_flag(rest.front());
  if (!has_value) {
    if (!shape.needs_value) return {};
    return Error{formatted("{} needs a value ({}), but {} follows it", flag, shape.value_name,
                           rest.empty() ? "nothing" : "'" + printable(rest.front()) + "'")};
  }
  const std::string& value = rest.front();
  rest = rest.subspan(1);
  if (value.empty()) return empty_value(flag, shape);
  if (!shape.may_take_size) {
    own.push_back(value);
  } else if (value == "1") {  // As a switch, it would mean no cap at all.
    return Error{flag + " '1': the size needs a unit, as in 1GiB"};
  } else {
    own.back() += "=" + value;
  }
  return {};
}

}  // namespace

Result<SplitWords> split_call(const Words& words, bool runs_a_program,
                              FunctionRef<FlagShape(const std::string& flag)> shape_of) {
  SplitWords call{{words.front()}, {}};
  Rest rest = Rest(words).subspan(1);
  while (!rest.empty() && rest.front() != "--") {
    if (rest.front().starts_with('-')) {
      if (const auto result = take_flag(rest, call.own, shape_of); result.failed()) return result.error();
    } else if (!runs_a_program) {
      call.own.push_back(rest.front());
      rest = rest.subspan(1);
    } else if (starts_with_stray_word(rest)) {
      return Error{formatted("'{}' stands before --, but is no flag, no flag's value and no program",
                             printable(rest.front()))};
    } else {
      break;
    }
  }
  if (runs_a_program && !rest.empty() && rest.front() == "--") rest = rest.subspan(1);
  Words& others = runs_a_program ? call.program : call.own;
  others.insert(others.end(), rest.begin(), rest.end());
  return call;
}

}  // namespace vramguard::cli
