#pragma once

#include <unistd.h>

#include "common/immovable.hpp"

namespace vramguard {

/// Owns a file descriptor, and closes it. A negative number means that there is none.
class Descriptor : Immovable {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }

 private:
  int number_;
};

}  // namespace vramguard
