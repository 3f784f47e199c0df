#pragma once

#include <map>
#include <memory>
#include <string>

#include "record/frame.hpp"

namespace vramguard::cli {

/// Symbolises machine code from the files on this machine, with libdw where that is installed. It owns the
/// open files, and caches each answer for as long as it lives.
class Symbols {
 public:
  Symbols();
  ~Symbols();

  /// `grow(int) at grid.cpp:12 (sim+0x1a2b)`, or as much of that as can be told.
  const std::string& describe(const Frame& frame) { return names_of(frame).whole; }

  /// The same with `<...>` for the arguments of templates, and `(...)` for a long list of parameters.
  const std::string& describe_briefly(const Frame& frame) { return names_of(frame).brief; }

 private:
  struct Libdw;
  struct Names {
    std::string whole;
    std::string brief;
  };

  const Names& names_of(const Frame& frame);

  std::unique_ptr<Libdw> libdw_;
  std::map<std::tuple<std::string, std::string, uint64_t>, Names, std::less<>> known_;
};

}  // namespace vramguard::cli
