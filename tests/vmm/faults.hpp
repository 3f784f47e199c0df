// A driver and a store whose calls can be failed, or held up.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <vector>

#include "cuda/sim/zeros.hpp"
#include "vmm/engine/status.hpp"

namespace vramguard::vmm {

/// Calls are counted for each function, since the order of calls from different threads varies.
class Faults {
 public:
  /// The `nth` call of `name` from now on will fail, counting from 0. No name fails nothing.
  void arm(const std::string& name, int nth) {
    const std::scoped_lock lock(mutex_);
    name_ = name;
    calls_to_go_ = nth;
  }

  /// Runs `work` ahead of every call of `name`, in the calling thread. No name runs nothing.
  void precede(const std::string& name, std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    preceded_ = name;
    prelude_ = std::move(work);
  }

  /// Calls of `name` wait until the promise is kept or dropped.
  [[nodiscard]] std::promise<void> hold_up(const std::string& name) {
    std::promise<void> release;
    precede(name, [released = release.get_future().share()] { released.wait(); });
    return release;
  }

  bool hits(const char* name) {
    if (const auto work = prelude_of(name)) work();
    const std::scoped_lock lock(mutex_);
    seen_.insert(name);
    const bool fails = name == name_ && calls_to_go_-- == 0;
    if (fails) has_failed = true;
    return fails;
  }

  std::set<std::string> seen() {
    const std::scoped_lock lock(mutex_);
    return seen_;
  }

  std::atomic<bool> has_failed{false};

 private:
  std::function<void()> prelude_of(const char* name) {
    const std::scoped_lock lock(mutex_);
    return name == preceded_ ? prelude_ : nullptr;
  }

  std::mutex mutex_;
  std::string preceded_;
  std::function<void()> prelude_;
  std::string name_;
  int calls_to_go_ = 0;
  std::set<std::string> seen_;
};
inline Faults faults;

inline const Driver real_driver([](const char* name) { return dlsym(RTLD_DEFAULT, name); });

/// A call that gives something back, or that only sets the thread's context, takes effect although it says it
/// failed. Nothing could be done about one that did not.
inline bool takes_effect_anyway(std::string_view name) {
  return std::ranges::any_of(
      std::array{"Release", "Destroy", "Free", "Unregister", "cuCtx", "ErrorName", "CaptureMode"},
      [&](const char* part) { return name.find(part) != std::string_view::npos; });
}

inline Driver faulty_driver() {
  Driver driver = real_driver;
#define VRAMGUARD_WRAP(name)                                                                 \
  driver.name = [](auto... arguments) {                                                      \
    if (!faults.hits(#name)) return real_driver.name(arguments...);                          \
    return takes_effect_anyway(#name) ? real_driver.name(arguments...) : CUDA_ERROR_UNKNOWN; \
  };
  VRAMGUARD_DRIVER_FUNCTIONS(VRAMGUARD_WRAP)
  return driver;
}

/// A copy that leaves out the parts that are zeros, as most are. A sanitizer sees it reach both ends of the
/// original.
class SparseCopy {
 public:
  SparseCopy(const char* data, size_t bytes) : bytes_(bytes) {
    for (size_t at = 0; at < bytes; at += sim::kHostPage) {
      if (at == 0 || at + sim::kHostPage == bytes || !sim::is_zero_page(data + at))
        parts_.emplace_back(at, std::string(data + at, sim::kHostPage));
    }
  }

  void write_to(char* data) const {
    for (size_t at = 0; at < bytes_; at += sim::kHostPage) {
      if (!sim::is_zero_page(data + at)) std::memset(data + at, 0, sim::kHostPage);
    }
    for (const auto& [at, part] : parts_) part.copy(data + at, part.size());
  }

 private:
  size_t bytes_;
  std::vector<std::pair<size_t, std::string>> parts_;
};

class FaultyStore final : public PageStore {
 public:
  Status open(size_t page_size, std::vector<size_t>& /*pages*/) override {
    page_size_ = page_size;
    return unless_failed("open", [] {});
  }
  Status put(size_t page, const void* data) override {
    return unless_failed("put", [&] {
      pages_.insert_or_assign(page, SparseCopy(static_cast<const char*>(data), page_size_));
    });
  }
  Status get(size_t page, void* data) override {
    return unless_failed("get", [&] { pages_.at(page).write_to(static_cast<char*>(data)); });
  }
  Status erase(size_t page) override {
    return unless_failed("erase", [&] { pages_.erase(page); });
  }
  Status flush() override {
    return unless_failed("flush", [] {});
  }

 private:
  Status unless_failed(const char* name, FunctionRef<void()> work) {
    if (faults.hits(name)) return {CUDA_ERROR_OPERATING_SYSTEM, name};
    const std::scoped_lock lock(mutex_);
    work();
    return {};
  }

  size_t page_size_ = 0;
  std::mutex mutex_;
  std::map<size_t, SparseCopy> pages_;
};

}  // namespace vramguard::vmm
