#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace vramguard::spill {

/// Finds driver functions that the shim does not know, and that a loaded library is linked against. Calls of
/// those pass neither a hook nor a lookup. It only reads the loader's lists, and so never waits for a
/// `dlopen`'s constructors.
class LinkedFunctions {
 public:
  using IsKnown = bool (*)(std::string_view symbol);

  explicit LinkedFunctions(IsKnown is_known) : is_known_(is_known) {}

  /// One of them, if any. It looks again only once another library has been loaded.
  std::optional<std::string> find_unknown();

 private:
  IsKnown is_known_;
  std::atomic<uint64_t> harmless_loads_{0};  // How many the loader had made at the last look that found none.
};

}  // namespace vramguard::spill
