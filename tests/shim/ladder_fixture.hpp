// A `Core` of its own over a simulated 256 MiB device, with no hooks in between.
#pragma once

#include "shim/core/core.hpp"
#include "shim/process/thread_state.hpp"
#include "tests/cuda/device_fixture.hpp"

namespace vramguard {

class LadderTest : public DeviceTest {
 protected:
  explicit LadderTest(Settings chosen = {.loan = Size::bytes(8 * kMiB), .host_floor = Size::bytes(0)})
      : settings{std::move(chosen), {LogLevel::off, ""}} {}

  /// The text of the latest out-of-memory report, or an empty one.
  std::string latest_report() {
    const auto failure = core.accounts.books().record.latest_failure();
    return failure ? std::string(failure->text()) : "";
  }

  /// A null stream asks for plain memory. Returns zero on failure.
  CUdeviceptr allocate(size_t bytes, CUstream on = nullptr) {
    CUdeviceptr address = 0;
    const Request request{.bytes = bytes,
                          .kind = on != nullptr ? Kind::pool : Kind::plain,
                          .stream = on,
                          .library = &library,
                          .substitutable = true};
    core.ladder.allocate(request, &address, [&](size_t& taken) {
      return on != nullptr ? cuMemAllocAsync(&address, taken, on) : cuMemAlloc(&address, taken);
    });
    return address;
  }

  CUdeviceptr borrow(size_t bytes, CUstream on) {
    NativeScope native{.name = "native"};
    const Override running(this_thread.native, &native);
    core.faults.arm({1});
    return allocate(bytes, on);
  }

  const Library library{"test"};
  const Config settings;
  Driver changeable = driver;
  const StackReaders stacks;
  const Nvml no_nvml{[](const char*) -> void* { return nullptr; }};
  Core core{changeable, settings, {stacks, no_nvml}};
};

}  // namespace vramguard
