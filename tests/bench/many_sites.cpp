// Allocates and frees at as many call sites as the argument says, up to 100,000, and then at each once more.
// All are at one depth of the stack, and end in one function. Prints the seconds that it took.
#include <cuda.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "common/text.hpp"

namespace {

constexpr int kDigits = 5;

volatile int latest_digit = 0;  // Keeps each call from becoming a jump, and each function unlike the others.

[[gnu::noinline]] void descend(uint64_t site, int digits_left);

/// A site's stack spells its number, with one of these for each digit.
template <int Digit>
[[gnu::noinline]] void step(uint64_t site, int digits_left) {  // NOLINT(misc-no-recursion)
  descend(site / 10, digits_left - 1);
  latest_digit = Digit;
}

void descend(uint64_t site, int digits_left) {  // NOLINT(misc-no-recursion)
  static constexpr std::array kSteps{step<0>, step<1>, step<2>, step<3>, step<4>,
                                     step<5>, step<6>, step<7>, step<8>, step<9>};
  if (digits_left > 0) return kSteps[site % 10](site, digits_left);
  CUdeviceptr address = 0;
  if (cuMemAlloc(&address, 512) != CUDA_SUCCESS || cuMemFree(address) != CUDA_SUCCESS) std::exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  const uint64_t sites = argc == 2 ? vramguard::parse_count(argv[1]).value_or(0) : 0;
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  const auto start = std::chrono::steady_clock::now();
  for (uint64_t call = 0; call < 2 * sites; ++call) descend(call % sites, kDigits);
  std::printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
