// Command lines often carry tokens, and records, pages and metrics get passed on.
#pragma once

#include <string>
#include <vector>

namespace vramguard {

/// With `***` for each value that looks like a secret: by its name (`--api-key X`, `HF_TOKEN=X`,
/// `"password": "X"`), by its place (`https://user:X@host`, `Bearer X`), or by a well-known prefix (`hf_`).
/// It looks inside words too, since one may be a whole script.
std::vector<std::string> mask_secrets(std::vector<std::string> words);

/// A text that `command` printed, with `***` for each of the command's secrets, and for what looks like
/// another.
std::string mask_secrets_of(const std::vector<std::string>& command, std::string text);

}  // namespace vramguard
