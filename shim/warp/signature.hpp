// Reads a native's arguments out of a caught call.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shim/loader/trampoline.hpp"

namespace vramguard::warp {

/// The arguments that the guard reads. A signature labels them with these names.
// clang-format off
#define VRAMGUARD_ARGUMENTS(F)                                                                              \
  F(context) F(address) F(tag) F(count) F(rows) F(columns) F(offsets) F(indices) F(padded) F(compact) \
  F(builder) F(groups) F(winding) F(rebuildable) F(voxels) F(leaves) F(size) F(copy) F(points) \
  F(block) F(scalar) F(values) F(row_counts) F(with_values) F(stream) F(masked) F(new_offsets) F(new_columns)
// clang-format on

enum class Arg : uint8_t {
#define VRAMGUARD_ENUMERATOR(name) name,
  VRAMGUARD_ARGUMENTS(VRAMGUARD_ENUMERATOR)
#undef VRAMGUARD_ENUMERATOR
};

inline constexpr std::array kArgNames{
#define VRAMGUARD_NAME(name) std::string_view(#name),
    VRAMGUARD_ARGUMENTS(VRAMGUARD_NAME)
#undef VRAMGUARD_NAME
};

/// Where the calling convention puts each labelled argument.
///
/// A signature has one word for each argument: its type, then `:label` if the guard reads it. The types are
/// `i` int, `u` uint32, `l` uint64, `p` pointer, `b` bool, `d` double, and `A` a Warp array struct by value.
/// What Python declares can also have `?`, for any other type.
class Signature {
 public:
  Signature() = default;
  explicit Signature(std::string_view spelling);

  static std::string without_labels(std::string_view spelling);

  /// Zero if the signature has no such label.
  int64_t read(const CallFrame& frame, Arg which) const;
  bool has(Arg which) const { return places_[static_cast<size_t>(which)].type != '\0'; }

  /// The values of the arguments of type `p`, in order.
  std::vector<uint64_t> pointers_in(const CallFrame& frame) const;

  size_t stack_words() const { return stack_words_; }

  void write(std::span<uint64_t> registers, std::span<uint64_t> stack, Arg which, uint64_t value) const;

 private:
  struct Location {
    char type = '\0';
    bool on_stack = false;
    uint16_t word = 0;

    uint64_t word_in(const CallFrame& frame) const {
      return on_stack ? frame.stack[word] : frame.integers[word];
    }
  };
  std::array<Location, kArgNames.size()> places_{};
  std::vector<Location> pointers_;
  uint16_t stack_words_ = 0;
};

class Arguments {
 public:
  Arguments(const Signature& signature, const CallFrame& frame) : signature_(signature), frame_(frame) {}

  int64_t operator[](Arg which) const { return signature_.read(frame_, which); }
  bool has(Arg which) const { return signature_.has(which); }

  template <class Pointer>
  Pointer pointer(Arg which) const {
    return reinterpret_cast<Pointer>((*this)[which]);
  }

 private:
  const Signature& signature_;
  const CallFrame& frame_;
};

}  // namespace vramguard::warp
