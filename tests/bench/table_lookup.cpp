// With 1,000,000 live entries: nanoseconds for a random lookup in the side table and in a std::map of the
// same ranges, in alternating rounds, and then the bytes that an entry takes.
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>

#include "shim/accounts/side_table.hpp"

namespace {

using namespace vramguard;

constexpr size_t kEntries = 1'000'000;
constexpr size_t kBytes = 512;
constexpr int kRounds = 9;

double time_round(const std::vector<CUdeviceptr>& starts, FunctionRef<CUdeviceptr(CUdeviceptr)> find) {
  const auto begin = std::chrono::steady_clock::now();
  for (const CUdeviceptr start : starts) {
    if (find(start + kBytes / 2) != start) std::abort();
  }
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - begin).count() /
         kEntries;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

int main() {
  std::mt19937 chance(1);
  std::vector<CUdeviceptr> starts(kEntries);
  for (size_t i = 0; i < kEntries; ++i) starts[i] = (i + 1) * kBytes;
  std::ranges::shuffle(starts, chance);

  SideTable table;
  const size_t heap_before = mallinfo2().uordblks;
  for (const CUdeviceptr start : starts) table.insert({.address = start, .bytes = kBytes});
  const size_t entry_bytes = (mallinfo2().uordblks - heap_before + kEntries / 2) / kEntries;
  std::map<CUdeviceptr, size_t> plain;
  for (const CUdeviceptr start : starts) plain.emplace(start, kBytes);

  std::vector<double> ours;
  std::vector<double> theirs;
  for (int round = 0; round < kRounds; ++round) {
    std::ranges::shuffle(starts, chance);
    ours.push_back(time_round(
        starts, [&](CUdeviceptr inside) { return table.find(inside).value_or(Allocation{}).address; }));
    theirs.push_back(
        time_round(starts, [&](CUdeviceptr inside) { return std::prev(plain.upper_bound(inside))->first; }));
  }
  std::printf("%.1f %.1f %zu\n", median(ours), median(theirs), entry_bytes);
}
