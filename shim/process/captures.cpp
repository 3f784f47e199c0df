#include "shim/process/captures.hpp"

#include <algorithm>

#include "common/poll.hpp"

namespace vramguard {

Captures::Origin::Origin(CUstream stream)
    : stream(stream),
      thread(stream == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id()) {}

CUresult Captures::begin(CUstream stream, FunctionRef<CUresult()> forward) {
  {
    const std::scoped_lock lock(mutex_);
    origins_.emplace_back(stream);
    ++active_;
  }
  if (blockers_.load() > 0) poll_until(std::chrono::seconds(1), [&] { return blockers_.load() == 0; });
  const CUresult status = forward();
  if (status != CUDA_SUCCESS) end(stream);
  return status;
}

void Captures::end(CUstream stream) {
  if (!any()) return;
  const std::scoped_lock lock(mutex_);
  const auto origin = std::ranges::find(origins_, Origin(stream));
  if (origin == origins_.end()) return;
  origins_.erase(origin);
  --active_;
}

bool Captures::while_none(FunctionRef<void()> action) {
  struct Unblock {
    std::atomic<int>& count;
    ~Unblock() { --count; }
  };
  ++blockers_;
  const Unblock unblock{blockers_};
  if (any()) return false;
  action();
  return true;
}

}  // namespace vramguard
