#include "shim/process/locator.hpp"

#include "cuda/scopes.hpp"

namespace vramguard {
namespace {

struct LastAnswer {
  CUcontext context;
  CUdevice device;
  uint32_t epoch;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local LastAnswer last_answer{};

}  // namespace

CUcontext Locator::context_of(CUstream stream) const {
  CUcontext context = nullptr;
  if (stream == nullptr || driver_.cuStreamGetCtx(stream, &context) != CUDA_SUCCESS) {
    return driver_.current_context();
  }
  return context;
}

CUdevice Locator::look_up_device(CUstream stream) {
  int count = device_count_.load(std::memory_order_relaxed);
  if (count == 0 && driver_.cuDeviceGetCount(&count) == CUDA_SUCCESS) device_count_.store(count);
  if (count <= 1) return 0;

  LastAnswer answer{context_of(stream), 0, epoch_.load()};
  if (answer.context == last_answer.context && answer.epoch == last_answer.epoch) return last_answer.device;
  const InContext current(driver_, answer.context);
  if (driver_.cuCtxGetDevice(&answer.device) == CUDA_SUCCESS) last_answer = answer;
  return answer.device;
}

CUcontext Locator::context_on(CUdevice device, CUstream stream) {
  CUcontext context = context_of(stream);
  return context != nullptr && device_of(stream) == device ? context : driver_.primary_context(device);
}

void Locator::add_green_context(CUcontext context, CUdevice device) {
  const std::scoped_lock lock(mutex_);
  green_[context] = device;
  has_green_.store(true);
}

void Locator::remove_green_context(CUcontext context) {
  const std::scoped_lock lock(mutex_);
  green_.erase(context);
}

std::optional<CUdevice> Locator::device_of_green_context(CUcontext context) {
  const std::scoped_lock lock(mutex_);
  const auto found = green_.find(context);
  return found != green_.end() ? std::optional(found->second) : std::nullopt;
}

CUcontext Locator::owner_among_green(CUcontext context) {
  const auto device = device_of_green_context(context);
  return device ? driver_.primary_context(*device) : context;
}

}  // namespace vramguard
