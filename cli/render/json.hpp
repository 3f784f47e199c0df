#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace vramguard::cli {

using Json = nlohmann::ordered_json;

/// Prints on standard output. Bytes that are not UTF-8 become the replacement character.
void print_json(const Json& json);
std::string compact_json(const Json& json);

/// With the same replacement, for the other formats that demand UTF-8.
std::string as_utf8(std::string_view text);

}  // namespace vramguard::cli
