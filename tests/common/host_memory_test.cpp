#include "common/host_memory.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace vramguard {
namespace {

class Host : public testing::Test {
 protected:
  void SetUp() override {
    write("proc/meminfo", "MemTotal:  67108864 kB\nMemFree: 1 kB\nMemAvailable:  33554432 kB\n");
  }
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << content;
  }
  uint64_t room(uint64_t ours = 0) const { return read_host_memory(root)->room(Size::bytes(2 * kGiB), ours); }

  std::filesystem::path root = testing::TempDir() + "host" + std::to_string(getpid());
};

TEST_F(Host, WithoutACgroupOnlyTheFloorHolds) { EXPECT_EQ(room(kGiB), 30 * kGiB); }

TEST_F(Host, TheDefaultFloorIsSixPercentWithinBounds) {
  EXPECT_EQ(HostMemory{4 * kGiB}.floor({}), 512 * kMiB);
  EXPECT_EQ(HostMemory{100 * kGiB}.floor({}), 6 * kGiB);
  EXPECT_EQ(HostMemory{1024 * kGiB}.floor({}), 8 * kGiB);
}

TEST_F(Host, TheTightestAncestorHoldsInVersion2) {
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "10000\n");
  write("sys/fs/cgroup/job/memory.current", "7000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 5000\ninactive_file 2000\n");
  EXPECT_EQ(room(), 5000);
  EXPECT_EQ(room(1000), 4000);
  EXPECT_EQ(room(9000), 0);
}

TEST_F(Host, AContainerFindsItsVersion1GroupAtTheMount) {
  write("proc/self/cgroup", "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
  EXPECT_EQ(room(), 8000);
}

TEST_F(Host, CleanCacheIsRoomHoweverOftenItIsRead) {
  const auto gib = [](uint64_t count) { return std::to_string(count * kGiB) + "\n"; };
  write("sys/fs/cgroup/memory.max", gib(24));
  write("sys/fs/cgroup/memory.current", gib(24));
  write("sys/fs/cgroup/memory.stat",
        "anon " + gib(2) + "file " + gib(22) + "inactive_file 0\nactive_file " + gib(22));
  EXPECT_EQ(room(), 22 * kGiB);
}

TEST_F(Host, SharedMemoryAndUnwrittenPagesAreNoRoom) {
  write("sys/fs/cgroup/memory.max", "10000\n");
  write("sys/fs/cgroup/memory.current", "10000\n");
  write("sys/fs/cgroup/memory.stat",
        "anon 1000\nfile 8950\nshmem 3950\nfile_dirty 700\nfile_writeback 300\ninactive_file 1000\n"
        "active_file 4000\nslab_reclaimable 50\n");
  EXPECT_EQ(room(), 4050);
}

TEST_F(Host, TheLowerOfHighAndMaxHoldsAtEveryLevel) {
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.high", "8000\n");
  write("sys/fs/cgroup/job/memory.current", "1000\n");
  EXPECT_EQ(room(), 7000);
  write("sys/fs/cgroup/job/memory.max", "6000\n");
  EXPECT_EQ(room(), 5000);
  write("sys/fs/cgroup/job/step/memory.high", "500\n");
  write("sys/fs/cgroup/job/step/memory.current", "600\n");
  EXPECT_EQ(room(), 0);
}

TEST_F(Host, Version1CountsCleanCacheAndALimitThatAContainerInherits) {
  write("proc/self/cgroup", "4:memory:/pod/abc\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "9000\n");
  write("sys/fs/cgroup/memory/memory.stat",
        "active_file 1\nhierarchical_memory_limit 9000\ntotal_dirty 400\ntotal_writeback 100\n"
        "total_inactive_file 1000\ntotal_active_file 6000\n");
  EXPECT_EQ(room(), 6500);
}

TEST_F(Host, ABadMeminfoIsNamed) {
  write("proc/meminfo", "MemTotal: 5 kB\n");
  EXPECT_TRUE(
      read_host_memory(root).error().message.ends_with("meminfo does not give MemTotal and MemAvailable"));
  EXPECT_EQ(read_host_memory("/nowhere").error().message, "cannot read /nowhere/proc/meminfo");
}

}  // namespace
}  // namespace vramguard
