#pragma once

#include <array>

#include "cli/sweep/expected.hpp"

namespace vramguard::cli {

enum class Outcome : uint8_t {
  completed,
  clean_error,
  wrong_result,
  context_lost,
  crashed,
  hung,
  not_reached,
  left_out
};
inline constexpr std::array<std::string_view, 8> kOutcomeNames{
    "completed", "clean-error", "wrong-result", "context-lost", "crashed", "hung", "not-reached", "left-out"};

struct Grade {
  Outcome outcome = Outcome::not_reached;
  std::string reason;
  std::string last_errors = {};
  Seconds duration{};

  std::string_view name() const { return kOutcomeNames.at(static_cast<size_t>(outcome)); }
  bool is_bad() const { return outcome >= Outcome::wrong_result && outcome <= Outcome::hung; }
  bool is_untested() const { return outcome >= Outcome::not_reached; }
};

Grade grade(const Trial& trial, const Expected& expected);

}  // namespace vramguard::cli
