#include "common/host_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "common/text.hpp"

namespace vramguard {
namespace {

std::optional<uint64_t> number_in(const std::string& path) {
  const auto content = read_file(path);
  return content ? parse_count(trim(*content)) : std::nullopt;
}

/// Where one version of cgroups keeps its figures. The last three are lists of keys in `memory.stat`.
struct CgroupFiles {
  const char* mount;
  const char* limits;
  const char* usage;
  const char* inherited_limits;
  const char* caches;
  const char* unwritten;
};
constexpr CgroupFiles kVersion1{.mount = "sys/fs/cgroup/memory",
                                .limits = "/memory.limit_in_bytes",
                                .usage = "/memory.usage_in_bytes",
                                .inherited_limits = "hierarchical_memory_limit",
                                .caches = "total_active_file total_inactive_file",
                                .unwritten = "total_dirty total_writeback"};
// Above `memory.high` the kernel throttles the whole group, and nothing relieves it of pinned memory.
constexpr CgroupFiles kVersion2{.mount = "sys/fs/cgroup",
                                .limits = "/memory.max /memory.high",
                                .usage = "/memory.current",
                                .inherited_limits = "",
                                .caches = "active_file inactive_file slab_reclaimable",
                                .unwritten = "file_dirty file_writeback"};

/// Nothing for a group without a limit. Clean cache counts as room, as it does in `MemAvailable`, since the
/// kernel drops it before it refuses memory. Shared memory and locked pages are in neither list of files.
std::optional<uint64_t> room_in_group(const std::string& folder, const CgroupFiles& files) {
  std::optional<uint64_t> limit;
  for (const std::string_view file : split(files.limits, ' ')) {
    if (const auto one = number_in(folder + std::string(file))) limit = std::min(limit.value_or(*one), *one);
  }
  if (!limit) return std::nullopt;
  const std::string stat = read_file(folder + "/memory.stat").value_or("");
  for (const std::string_view key : split(files.inherited_limits, ' '))
    limit = std::min(*limit, number_after(stat, key).value_or(UINT64_MAX));

  const auto sum_of = [&](std::string_view keys) {
    uint64_t sum = 0;
    for (const std::string_view key : split(keys, ' ')) sum += number_after(stat, key).value_or(0);
    return sum;
  };
  const uint64_t clean_cache = less_or_zero(sum_of(files.caches), sum_of(files.unwritten));
  return less_or_zero(*limit, less_or_zero(number_in(folder + files.usage).value_or(0), clean_cache));
}

/// Walks up to the mount itself, which is also where a container finds its own group.
void tighten(std::optional<uint64_t>& room, const std::string& root, const CgroupFiles& files,
             std::string_view group) {
  while (true) {
    if (const auto own = room_in_group(root + files.mount + std::string(group), files))
      room = std::min(room.value_or(UINT64_MAX), *own);
    const size_t slash = group.rfind('/');
    if (slash == std::string_view::npos) return;
    group = group.substr(0, slash);
  }
}

std::optional<uint64_t> read_cgroup_room(const std::string& root) {
  std::optional<uint64_t> room;
  const std::string groups = read_file(root + "proc/self/cgroup").value_or("0::");
  for (const std::string_view line : split(groups, '\n')) {  // id:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const auto controllers = split(line.substr(first + 1, second - first - 1), ',');
    if (controllers.empty()) {
      tighten(room, root, kVersion2, line.substr(second + 1));
    } else if (std::ranges::count(controllers, "memory") > 0) {
      tighten(room, root, kVersion1, line.substr(second + 1));
    }
  }
  return room;
}

}  // namespace

uint64_t HostMemory::floor(const std::optional<Size>& setting) const {
  return setting ? setting->of(total) : std::clamp(total / 100 * 6, 512 * kMiB, 8 * kGiB);
}

uint64_t HostMemory::room(const std::optional<Size>& floor_setting, uint64_t ours) const {
  const uint64_t above_floor = less_or_zero(available, floor(floor_setting));
  return cgroup_room ? std::min(above_floor, less_or_zero(*cgroup_room, ours)) : above_floor;
}

Result<HostMemory> read_host_memory(const std::string& sysroot) {
  const std::string root = sysroot.ends_with('/') ? sysroot : sysroot + "/";
  const std::string path = root + "proc/meminfo";
  const auto content = read_file(path);
  if (!content) return Error{"cannot read " + path};
  const auto total = number_after(*content, "MemTotal:");
  const auto available = number_after(*content, "MemAvailable:");
  if (!total || !available) return Error{path + " does not give MemTotal and MemAvailable"};
  return HostMemory{*total * kKiB, *available * kKiB, read_cgroup_room(root)};
}

uint64_t bytes_not_in_ram(const void* memory, uint64_t bytes) {
  const auto page = static_cast<uintptr_t>(getpagesize());
  const auto start = reinterpret_cast<uintptr_t>(memory);
  std::array<unsigned char, 4096> pages{};
  uint64_t missing = 0;
  for (uintptr_t at = start / page * page; at < start + bytes; at += pages.size() * page) {
    const size_t count = std::min(pages.size(), round_up(start + bytes - at, page) / page);
    // A range that is not mapped gets the driver's own complaint.
    if (mincore(reinterpret_cast<void*>(at), count * page, pages.data()) != 0) return 0;
    missing +=
        page * static_cast<uint64_t>(std::count_if(pages.begin(), pages.begin() + count,
                                                   [](unsigned char state) { return (state & 1) == 0; }));
  }
  return missing;
}

}  // namespace vramguard
