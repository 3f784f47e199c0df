#include "shim/spill/arguments.hpp"

#include <cstring>

namespace vramguard::spill {
namespace {

void visit_words(const void* memory, size_t offset, size_t bytes, Arguments::Visit visit) {
  uint64_t word = 0;
  for (size_t at = 0; memory != nullptr && at + sizeof word <= bytes; at += sizeof word) {
    std::memcpy(&word, static_cast<const char*>(memory) + at, sizeof word);
    visit(static_cast<uint32_t>(offset + at), word);
  }
}

}  // namespace

// The runtime launches a CUkernel in a CUfunction's place, and each has a query of its own.
Arguments::Layout Arguments::layout_of(CUfunction function) {
  std::unique_lock lock(mutex_);
  if (const auto known = layouts_.find(function); known != layouts_.end()) return known->second;
  lock.unlock();
  std::vector<Parameter> layout;
  const auto read = [&](auto query, auto handle) {
    for (Parameter next{}; query(handle, layout.size(), &next.offset, &next.bytes) == CUDA_SUCCESS;)
      layout.push_back(next);
  };
  read(driver_.cuFuncGetParamInfo, function);
  if (layout.empty()) read(driver_.cuKernelGetParamInfo, reinterpret_cast<CUkernel>(function));
  lock.lock();
  return layouts_[function] = std::make_shared<std::vector<Parameter>>(std::move(layout));
}

void Arguments::forget() {
  const std::scoped_lock lock(mutex_);
  layouts_.clear();
}

void Arguments::for_each_word(const KernelCall& call, Visit visit) {
  if (call.function == nullptr) return;
  if (call.parameters != nullptr) {
    void* const* value = call.parameters;
    const Layout layout = layout_of(call.function);
    for (const Parameter& parameter : *layout)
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

}  // namespace vramguard::spill
