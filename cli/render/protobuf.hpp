// As much of the Protocol Buffers wire format as a trace needs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace vramguard::cli {

/// Owns the encoded bytes of one message.
class Message {
 public:
  Message& add(uint32_t field, uint64_t number) {
    add_varint(uint64_t{field} << 3);
    add_varint(number);
    return *this;
  }

  Message& add(uint32_t field, std::string_view bytes) {
    add_varint((uint64_t{field} << 3) | 2);
    add_varint(bytes.size());
    bytes_ += bytes;
    return *this;
  }

  Message& add(uint32_t field, const Message& inner) { return add(field, inner.bytes()); }

  /// Empties the message, and keeps its capacity.
  Message& clear() {
    bytes_.clear();
    return *this;
  }

  std::string_view bytes() const { return bytes_; }

 private:
  void add_varint(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number | 0x80);
    bytes_ += static_cast<char>(number);
  }

  std::string bytes_;
};

}  // namespace vramguard::cli
