#pragma once

#include <array>
#include <cwchar>

namespace vramguard::sim {

inline constexpr size_t kHostPage = 4096;

/// Sanitizers do not intercept `wmemcmp`. They would take longer over this look than over the copy it saves.
inline bool is_zero_page(const void* page) {
  static constexpr std::array<wchar_t, kHostPage / sizeof(wchar_t)> kZeros{};
  return std::wmemcmp(static_cast<const wchar_t*>(page), kZeros.data(), kZeros.size()) == 0;
}

}  // namespace vramguard::sim
