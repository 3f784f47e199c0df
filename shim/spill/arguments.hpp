#pragma once

#include <bit>
#include <cstring>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "common/hash.hpp"
#include "cuda/driver.hpp"

namespace vramguard::spill {

/// A kernel that is about to be launched.
struct KernelCall {
  CUfunction function;
  uint64_t blocks;
  CUstream stream;
  void** parameters;
  void** extra;

  /// Launches of about one size are taken to touch as much as each other.
  uint64_t kind() const {
    return mix(reinterpret_cast<uintptr_t>(function), static_cast<uint64_t>(std::bit_width(blocks)));
  }
};

/// Reads the words of a launch's arguments, any of which may be a pointer. It remembers each kernel's
/// layout. Safe from any thread.
class Arguments {
 public:
  explicit Arguments(const Driver& driver) : driver_(driver) {}

  /// Calls `visit(offset, word)`.
  template <class Visit>
  void for_each_word(const KernelCall& call, Visit visit) {
    if (call.function == nullptr) return;
    if (call.parameters != nullptr) {
      void* const* value = call.parameters;
      for (const Parameter& parameter : layout_of(call.function))
        visit_words(*value++, parameter.offset, parameter.bytes, visit);
      return;
    }
    const void* buffer = nullptr;
    const size_t* bytes = nullptr;
    for (void** pair = call.extra; pair != nullptr && pair[0] != CU_LAUNCH_PARAM_END; pair += 2) {
      if (pair[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = pair[1];
      if (pair[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = static_cast<const size_t*>(pair[1]);
    }
    if (bytes != nullptr) visit_words(buffer, 0, *bytes, visit);
  }

  /// Before any code is unloaded: a later function may get the same handle.
  void forget() {
    const std::scoped_lock lock(mutex_);
    layouts_.clear();
  }

 private:
  struct Parameter {
    size_t offset;
    size_t bytes;

    auto operator<=>(const Parameter&) const = default;
  };

  template <class Visit>
  static void visit_words(const void* memory, size_t offset, size_t bytes, const Visit& visit) {
    uint64_t word = 0;
    for (size_t at = 0; memory != nullptr && at + sizeof word <= bytes; at += sizeof word) {
      std::memcpy(&word, static_cast<const char*>(memory) + at, sizeof word);
      visit(static_cast<uint32_t>(offset + at), word);
    }
  }

  using Layout = std::vector<Parameter>;

  // The runtime launches a CUkernel in a CUfunction's place, and each has a query of its own.
  const Layout& layout_of(CUfunction function) {
    std::unique_lock lock(mutex_);
    if (const auto known = layouts_.find(function); known != layouts_.end()) return *known->second;
    lock.unlock();
    Layout layout;
    const auto read = [&](auto query, auto handle) {
      for (Parameter next{}; query(handle, layout.size(), &next.offset, &next.bytes) == CUDA_SUCCESS;)
        layout.push_back(next);
    };
    read(driver_.cuFuncGetParamInfo, function);
    if (layout.empty()) read(driver_.cuKernelGetParamInfo, reinterpret_cast<CUkernel>(function));
    lock.lock();
    return *(layouts_[function] = &*distinct_.insert(std::move(layout)).first);
  }

  const Driver& driver_;
  std::mutex mutex_;
  std::unordered_map<CUfunction, const Layout*> layouts_;
  std::set<Layout> distinct_;  // Never erased, so that they can be read without the lock.
};

}  // namespace vramguard::spill
