// The table of Warp's functions whose arguments the guard reads. It only lets a call be refused before entry:
// the guard holds without it. docs/contributing.md says how a version is audited.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "shim/warp/needs.hpp"

namespace vramguard::warp {

struct Function {
  std::string_view name;
  std::string_view signature;
  NeedsOf needs = nullptr;
};

bool is_audited(std::string_view version);

/// The table as it stands for that version, or for the newest if that one is not audited.
std::vector<Function> audited_functions(std::string_view version);

/// The entry of any audited version that has these argument types, as `Signature` spells them without labels.
std::optional<Function> function_declared_as(std::string_view name, std::string_view types);

}  // namespace vramguard::warp
