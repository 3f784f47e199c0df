// The one kernel of spill_stress, for either driver. It has two names, and spill takes the second for a
// closed one.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <stdexcept>
#include <string>

#include "cuda/sim/kernels.hpp"

namespace stress {

inline void must(CUresult status, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (status != CUDA_SUCCESS)
    throw std::runtime_error("CUDA error " + std::to_string(status) + " at " + file + ":" +
                             std::to_string(line));
}

inline bool is_simulated() {
  static const bool simulated = dlsym(RTLD_DEFAULT, "vramguard_simulated_driver") != nullptr;
  return simulated;
}

/// Only every so many 32-bit words count, to keep simulated runs short.
inline uint64_t stride() { return is_simulated() ? 16384 : 1; }

/// The nth word is `first + n * step`.
struct Pattern {
  uint32_t first = 0;
  uint32_t step = 0;

  uint32_t at(uint64_t n) const { return first + static_cast<uint32_t>(n) * step; }
  Pattern from(uint64_t n) const { return {at(n), step}; }
  bool operator==(const Pattern&) const = default;
};

enum class Action : uint8_t { write, add, check };

/// The words start `offset` bytes after the address that is stored at `entry`, or after zero if there is
/// none.
struct Target {
  CUdeviceptr entry;
  uint64_t offset;
  uint64_t words;
};

class Kernel {
 public:
  /// Into the current context.
  void load() {
    const std::string code = std::string(kPtxStart) + ".visible .entry " + kOpen + kPtxBody +
                             ".visible .entry " + kClosed + kPtxBody;
    must(cuModuleLoadData(&module_, is_simulated() ? static_cast<const void*>(&kImage) : code.c_str()));
    must(cuModuleGetFunction(&open_, module_, kOpen));
    must(cuModuleGetFunction(&closed_, module_, kClosed));
  }
  void unload() const { must(cuModuleUnload(module_)); }

  /// A check counts the words that differ in the 64 bits at `wrong`.
  void launch(Action what, Target target, Pattern pattern, CUdeviceptr wrong, CUstream stream) const {
    uint64_t every = stride();
    auto action = static_cast<uint32_t>(what);
    std::array<void*, 8> parameters{&target.entry, &target.offset, &target.words, &every,
                                    &wrong,        &pattern.first, &pattern.step, &action};
    const auto blocks = static_cast<unsigned>(target.words / every / 256 + 1);
    must(cuLaunchKernel(target.entry != 0 ? open_ : closed_, blocks, 1, 1, 256, 1, 1, 0, stream,
                        parameters.data(), nullptr));
  }

 private:
  static constexpr const char* kOpen = "apply";
  static constexpr const char* kClosed = "triton_poi_fused_apply";
  static constexpr const char* kPtxStart = ".version 7.0\n.target sm_75\n.address_size 64\n";
  static constexpr const char* kPtxBody = R"(
                         (.param .u64 p_entry, .param .u64 p_offset, .param .u64 p_words, .param .u64 p_stride,
                          .param .u64 p_wrong, .param .u32 p_first, .param .u32 p_step, .param .u32 p_action) {
      .reg .u32 %block, %thread, %low, %first, %step, %action, %value, %found;
      .reg .u64 %n, %stride, %words, %entry, %offset, %address, %wrong;
      .reg .pred %p;
      ld.param.u64 %entry, [p_entry];
      ld.param.u64 %offset, [p_offset];
      ld.param.u64 %words, [p_words];
      ld.param.u64 %stride, [p_stride];
      ld.param.u64 %wrong, [p_wrong];
      ld.param.u32 %first, [p_first];
      ld.param.u32 %step, [p_step];
      ld.param.u32 %action, [p_action];

      mov.u32 %block, %ctaid.x;
      mov.u32 %thread, %tid.x;
      cvt.u64.u32 %n, %thread;
      mad.wide.u32 %n, %block, 256, %n;
      mul.lo.u64 %n, %n, %stride;
      setp.ge.u64 %p, %n, %words;
      @%p ret;

      mov.u64 %address, 0;
      setp.ne.u64 %p, %entry, 0;
      @%p ld.u64 %address, [%entry];
      add.u64 %address, %address, %offset;
      mad.lo.u64 %address, %n, 4, %address;
      cvt.u32.u64 %low, %n;
      mad.lo.u32 %value, %low, %step, %first;

      setp.eq.u32 %p, %action, 0;
      @%p st.u32 [%address], %value;
      @%p ret;

      ld.u32 %found, [%address];
      setp.eq.u32 %p, %action, 1;
      @%p add.u32 %found, %found, %value;
      @%p st.u32 [%address], %found;
      @%p ret;

      setp.ne.u32 %p, %found, %value;
      @%p red.add.u64 [%wrong], 1;
      ret;
    }
    )";

  static void simulate(const uint64_t* p) {
    auto* const words =
        reinterpret_cast<uint32_t*>((p[0] != 0 ? *reinterpret_cast<const uint64_t*>(p[0]) : 0) + p[1]);
    const Pattern pattern{static_cast<uint32_t>(p[5]), static_cast<uint32_t>(p[6])};
    const auto action = static_cast<Action>(p[7]);
    for (uint64_t n = 0; n < p[2]; n += p[3]) {
      if (action == Action::write) words[n] = pattern.at(n);
      if (action == Action::add) words[n] += pattern.at(n);
      if (action == Action::check && words[n] != pattern.at(n)) ++*reinterpret_cast<uint64_t*>(p[4]);
    }
  }

  static constexpr std::array<uint32_t, 8> kSizes{8, 8, 8, 8, 8, 4, 4, 4};
  static constexpr std::array<vramguard::sim::Kernel, 2> kKernels{
      {{.name = kOpen, .run = simulate, .parameter_count = kSizes.size(), .parameter_sizes = kSizes.data()},
       {.name = kClosed,
        .run = simulate,
        .parameter_count = kSizes.size(),
        .parameter_sizes = kSizes.data()}}};
  static constexpr vramguard::sim::Image kImage{.kernels = kKernels};

  CUmodule module_ = nullptr;
  CUfunction open_ = nullptr;
  CUfunction closed_ = nullptr;
};

}  // namespace stress
