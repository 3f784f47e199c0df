#include "shim/warp/signature.hpp"

#include <algorithm>

#include "common/text.hpp"

namespace vramguard::warp {

constexpr uint8_t kArrayStructWords = 7;

Signature::Signature(std::string_view spelling) {
  uint16_t registers = 0;
  for (const std::string_view word : split(spelling, ' ')) {
    const char type = word.front();
    if (type == 'd') continue;  // No native has more of them than there are vector registers.
    if (type == 'A' && kLargeStructsGoOnTheStack) {
      stack_words_ += kArrayStructWords;
      continue;
    }
    const bool on_stack = registers == kIntegerRegisters;
    const Location location{type, on_stack, on_stack ? stack_words_++ : registers++};
    if (type == 'p') pointers_.push_back(location);
    const auto* label = std::ranges::find(kArgNames, word.substr(std::min<size_t>(2, word.size())));
    if (label != kArgNames.end()) places_.at(static_cast<size_t>(label - kArgNames.begin())) = location;
  }
}

std::string Signature::without_labels(std::string_view spelling) {
  std::string types;
  for (const std::string_view word : split(spelling, ' ')) {
    if (!types.empty()) types += ' ';
    types += word.front();
  }
  return types;
}

std::vector<uint64_t> Signature::pointers_in(const CallFrame& frame) const {
  std::vector<uint64_t> values;
  values.reserve(pointers_.size());
  for (const Location& location : pointers_) values.push_back(location.word_in(frame));
  return values;
}

void Signature::write(std::span<uint64_t> registers, std::span<uint64_t> stack, Arg which,
                      uint64_t value) const {
  const Location& location = places_[static_cast<size_t>(which)];
  if (location.type != '\0') (location.on_stack ? stack : registers)[location.word] = value;
}

[[gnu::hot]] int64_t Signature::read(const CallFrame& frame, Arg which) const {
  const Location& location = places_[static_cast<size_t>(which)];
  if (location.type == '\0') return 0;
  // The calling convention leaves the upper bits of a narrow argument undefined.
  const uint64_t word = location.word_in(frame);
  switch (location.type) {
    case 'i':
      return static_cast<int32_t>(word);
    case 'u':
      return static_cast<uint32_t>(word);
    case 'b':
      return static_cast<uint8_t>(word);
    default:
      return static_cast<int64_t>(word);
  }
}

}  // namespace vramguard::warp
