#include "record/frame.hpp"

#include <algorithm>

#include "common/hash.hpp"
#include "common/text.hpp"

namespace vramguard {

std::string Frame::describe() const {
  if (is_python()) return printable(file + ":" + std::to_string(position) + " in " + function);
  return file.empty() ? "generated code" : printable(file_name(file)) + "+0x" + to_hex(position);
}

uint64_t site_id(std::span<const Frame> stack) {
  uint64_t hash = 0;
  for (const Frame& frame : stack)
    hash = mix(mix(mix(hash, file_name(frame.file)), frame.function), frame.position);
  return std::max<uint64_t>(hash >> 16, 1);
}

}  // namespace vramguard
