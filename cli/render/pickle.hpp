// Writes Python's pickle format as a stream, with only the opcodes that PyTorch's JavaScript reader knows.
// None of them runs code when it is loaded.
#pragma once

#include <bit>
#include <cstdint>

#include "common/output_file.hpp"

namespace vramguard::cli {

/// Writes one pickle to a file, which it does not own. The caller must close each dict, and call `finish`.
class Pickle {
 public:
  /// A value that was written before.
  struct Kept {
    uint32_t index;
  };

  explicit Pickle(OutputFile& out) : out_(out), bytes_("\x80\x04") {}

  void finish() { out_.write(bytes_ += '.'); }

  /// `text` must be UTF-8.
  void put(std::string_view text) {
    put_code('X', text.size(), 4);
    bytes_ += text;
  }

  void put(uint64_t number) {
    if (number <= UINT8_MAX) return put_code('K', number, 1);
    if (number <= INT32_MAX) return put_code('J', number, 4);
    const size_t size = std::bit_width(number) / 8 + 1;  // With room for the sign.
    put_code('\x8a', size, 1);
    put_digits(number, size);
  }

  void put(Kept kept) {
    kept.index <= UINT8_MAX ? put_code('h', kept.index, 1) : put_code('j', kept.index, 4);
  }

  /// Memoises the value that was just written, so that `put` can refer to it again.
  Kept keep() {
    bytes_ += '\x94';
    return {kept_++};
  }

  /// Keys and values follow by turns.
  void start_dict() { bytes_ += "}("; }
  void end_dict() { bytes_ += 'u'; }

  /// `append` follows each item.
  void start_list() { bytes_ += ']'; }
  void append() {
    bytes_ += 'a';
    out_.write(bytes_);
    bytes_.clear();
  }

 private:
  void put_code(char code, uint64_t number, size_t size) {
    bytes_ += code;
    put_digits(number, size);
  }

  void put_digits(uint64_t number, size_t size) {
    for (; size > 0; --size, number >>= 8) bytes_ += static_cast<char>(number);
  }

  OutputFile& out_;
  std::string bytes_;
  uint32_t kept_ = 0;
};

}  // namespace vramguard::cli
