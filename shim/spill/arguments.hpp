#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "cuda/driver.hpp"

namespace vramguard::spill {

/// A kernel that is about to be launched.
struct KernelCall {
  CUfunction function;
  uint64_t blocks;
  CUstream stream;
  void** parameters;
  void** extra;
};

/// Reads the words of a launch's arguments, any of which may be a pointer. It remembers each kernel's
/// layout. Safe from any thread.
class Arguments {
 public:
  using Visit = FunctionRef<void(uint32_t offset, uint64_t word)>;

  explicit Arguments(const Driver& driver) : driver_(driver) {}

  void for_each_word(const KernelCall& call, Visit visit);

  /// Before any code is unloaded: a later function may get the same handle.
  void forget();

 private:
  struct Parameter {
    size_t offset;
    size_t bytes;
  };

  using Layout = std::shared_ptr<const std::vector<Parameter>>;

  Layout layout_of(CUfunction function);

  const Driver& driver_;
  std::mutex mutex_;
  std::unordered_map<CUfunction, Layout> layouts_;
};

}  // namespace vramguard::spill
