// fmt's formatting, compiled once. Header-only, it would add several seconds to each file that uses it.
#pragma once

#include <fmt/core.h>

#include <string>

namespace vramguard {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);
void print_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <typename... Arguments>
std::string formatted(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

/// Prints on standard output.
template <typename... Arguments>
void print_formatted(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  print_arguments(pattern, fmt::make_format_args(arguments...));
}

}  // namespace vramguard
