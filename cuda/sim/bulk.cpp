// Moves many bytes without writing the pages that are zeros and stay so. Those then take no RAM and no time.
#include <algorithm>
#include <cstring>

#include "cuda/sim/machine.hpp"
#include "cuda/sim/zeros.hpp"

namespace vramguard::sim {
namespace {

/// The start of each stretch, and the last byte of all, are written whatever they hold. So a sanitizer sees
/// the work, and since a mapping is longer than this, any that forbids the work faults.
constexpr size_t kStretch = kMiB;

size_t to_end_of_page(CUdeviceptr address, size_t most) {
  return std::min<size_t>(kHostPage - address % kHostPage, most);
}

/// How many bytes from here on are zeros, as far as holes and whole pages show it.
size_t zeros_at(CUdeviceptr address, size_t most) {
  size_t zeros = unwritten_at(address, most);
  if (zeros > 0) return zeros;
  while (to_end_of_page(address + zeros, most - zeros) == kHostPage &&
         is_zero_page(host_pointer(address + zeros)))
    zeros += kHostPage;
  return zeros;
}

void clear_what_is_set(CUdeviceptr address, size_t bytes) {
  for (size_t done = 0, run = 0; done < bytes; done += run) {
    run = zeros_at(address + done, bytes - done);
    if (run > 0) continue;
    run = to_end_of_page(address + done, bytes - done);
    std::memset(host_pointer(address + done), 0, run);
  }
}

void copy_stretch(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  for (size_t done = 0, run = 0; done < bytes; done += run) {
    run = done == 0 ? 0 : zeros_at(from + done, bytes - done);
    if (run > 0) {
      clear_what_is_set(to + done, run);
    } else {
      run = to_end_of_page(from + done, bytes - done);
      std::memcpy(host_pointer(to + done), host_pointer(from + done), run);
    }
  }
}

}  // namespace

void copy_bytes(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  if (bytes < kStretch || std::max(to, from) - std::min(to, from) < bytes) {
    std::memmove(host_pointer(to), host_pointer(from), bytes);
    return;
  }
  for (size_t done = 0; done < bytes; done += kStretch)
    copy_stretch(to + done, from + done, std::min(kStretch, bytes - done));
  std::memcpy(host_pointer(to + bytes - 1), host_pointer(from + bytes - 1), 1);
}

void clear_bytes(CUdeviceptr address, size_t bytes) {
  if (bytes < kStretch) {
    std::memset(host_pointer(address), 0, bytes);
    return;
  }
  for (size_t done = 0; done < bytes; done += kStretch) {
    const size_t stretch = std::min(kStretch, bytes - done);
    const size_t start = to_end_of_page(address + done, stretch);
    std::memset(host_pointer(address + done), 0, start);
    clear_what_is_set(address + done + start, stretch - start);
  }
  std::memset(host_pointer(address + bytes - 1), 0, 1);
}

}  // namespace vramguard::sim
