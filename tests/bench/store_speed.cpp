// Writes and reads pages through the disk store, beside a plain file in the same folder. Takes the folder and
// GiB, and prints each round's GB/s by name. Writes are timed until they are durable, and reads start with
// nothing cached.
#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <random>
#include <utility>

#include "common/descriptor.hpp"
#include "common/function_ref.hpp"
#include "common/sizes.hpp"
#include "vmm/stores/slot_store.hpp"

using namespace vramguard;
using namespace vramguard::vmm;

namespace {

constexpr size_t kPage = 2 * kMiB;
constexpr size_t kBuffers =
    128;  // As many as the pager has by default, so that no processor's cache holds them.

void must(bool worked) {
  if (!worked) std::abort();
}

struct Bench {
  char* buffer(size_t page) { return reinterpret_cast<char*>(memory.data()) + page % kBuffers * kPage; }

  void measure(const char* name, FunctionRef<void(size_t)> each, FunctionRef<void()> last) const {
    const auto start = std::chrono::steady_clock::now();
    for (size_t page = 0; page < pages; ++page) each(page);
    last();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::printf("%s %f\n", name, static_cast<double>(pages * kPage) / 1e9 / time.count());
  }

  static void forget_cached(const std::string& path) {
    must(posix_fadvise(Descriptor(open(path.c_str(), O_RDONLY)).get(), 0, 0, POSIX_FADV_DONTNEED) == 0);
  }

  void plain(const std::string& path) {
    const Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
    measure(
        "plain_write",
        [&](size_t page) { must(std::cmp_equal(write(file.get(), buffer(page), kPage), kPage)); },
        [&] { must(fdatasync(file.get()) == 0); });
    forget_cached(path);
    lseek(file.get(), 0, SEEK_SET);
    measure(
        "plain_read",
        [&](size_t page) { must(std::cmp_equal(read(file.get(), buffer(page), kPage), kPage)); }, [] {});
    std::filesystem::remove(path);
  }

  void stored(const std::string& path) {
    SlotStore store(disk_medium(path));
    std::vector<size_t> found;
    const Status opened = store.open(kPage, found);
    must(!opened.failed() && found.empty());
    measure(
        "store_write", [&](size_t page) { must(!store.put(page, buffer(page)).failed()); },
        [&] { must(!store.flush().failed()); });
    forget_cached(path + "/pages");
    measure("store_read", [&](size_t page) { must(!store.get(page, buffer(page)).failed()); }, [] {});
    std::filesystem::remove_all(path);
  }

  size_t pages;
  std::vector<uint64_t> memory = std::vector<uint64_t>(kBuffers * kPage / sizeof(uint64_t));
};

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string folder = argv[1];
  Bench bench{static_cast<size_t>(std::stod(argv[2]) * kGiB) / kPage};
  std::ranges::generate(bench.memory, std::mt19937_64(1));
  for (int round = 0; round < 3; ++round) {
    bench.plain(folder + "/plain");
    bench.stored(folder + "/store");
  }
}
