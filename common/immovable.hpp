#pragma once

namespace vramguard {

/// The base of a class whose destructor undoes something, and which therefore is neither copied nor moved.
struct Immovable {
  Immovable() = default;
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;
};

}  // namespace vramguard
