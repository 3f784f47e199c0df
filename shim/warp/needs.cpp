// Sizes are listed in the order in which the native asks, so that the pool ends up as it would without us.
// Input that a native rejects before allocating needs nothing.
#include "shim/warp/needs.hpp"

#include <algorithm>
#include <climits>
#include <cstring>

#include "common/hash.hpp"
#include "common/sizes.hpp"

namespace vramguard::warp {
namespace {

enum Builder : int8_t { kCubql = -1, kSah = 0, kMedian = 1, kLbvh = 2 };

size_t positive(int64_t value) { return static_cast<size_t>(std::max<int64_t>(value, 0)); }

void add(Needs& needs, std::initializer_list<size_t> sizes) {
  needs.buffers.insert(needs.buffers.end(), sizes);
}

// CUB keeps a few words for each tile of its input. A selection's tile can be as small as one item a thread.
size_t scan_scratch(size_t items) { return items / 64 + 2 * kKiB; }
size_t select_scratch(size_t items) { return items / 8 + 2 * kKiB; }

void add_lbvh_scratch(Needs& needs, size_t n) {
  const size_t nodes = 2 * n - 1;
  add(needs, {8 * n, 16 * n, 4 * n, 4 * nodes, 4 * nodes, 4 * nodes});
}

void add_tree(Needs& needs, size_t n, int64_t builder) {
  const size_t nodes = 2 * n - 1;
  if (builder == kCubql) {
    add(needs, {24 * n});  // Its boxes. The rest depends on the data.
  } else if (builder == kSah || builder == kMedian) {
    add(needs, {16 * nodes, 16 * nodes, 4 * nodes, 4 * n, 4 * nodes});
  } else if (builder == kLbvh) {
    add(needs, {16 * nodes, 16 * nodes, 4 * nodes, 4 * nodes, 4 * n});
    add_lbvh_scratch(needs, n);
  }
}

Needs volume_keys(size_t n, bool of_voxels) {
  if (n == 0) return {.has_no_points = true};
  Needs needs;
  needs.buffers.assign(of_voxels ? 7 : 6, 8 * n);
  add(needs, {4 * n});
  return needs;
}

int64_t leaf_capacity(const Arguments& arguments) {
  if (arguments[Arg::rebuildable] == 0) return 0;
  return arguments[Arg::leaves] != 0 ? arguments[Arg::leaves] : arguments[Arg::voxels];
}

Needs new_volume(const Arguments& arguments, bool of_voxels) {
  if (arguments[Arg::rebuildable] != 0 && leaf_capacity(arguments) == 0) return {};
  return volume_keys(positive(arguments[Arg::count]), of_voxels);
}

Destination compact_matrix(const Arguments& arguments, Arg rows) {
  const CUdeviceptr offsets = positive(arguments[Arg::new_offsets]);
  return {.address = offsets,
          .bytes = 4 * (positive(arguments[rows]) + 1),
          .is_built_anew = arguments[Arg::masked] == 0,
          .resized = {offsets, positive(arguments[Arg::new_columns])}};
}

/// The length of the Warp array behind a `points` argument; zero without one.
int64_t point_count(const Arguments& arguments) {
  constexpr size_t kShapeOffset = 16;  // After the data and gradient pointers.
  const auto* array = arguments.pointer<const char*>(Arg::points);
  int32_t count = 0;
  if (array != nullptr) std::memcpy(&count, array + kShapeOffset, sizeof count);
  return count;
}

}  // namespace

Object Object::made_by(const Arguments& arguments, void* destructor, CUcontext context) {
  return {.destructor = destructor,
          .context = context,
          .items = arguments[Arg::count],
          .leaves = leaf_capacity(arguments),
          .is_cubql = arguments[Arg::builder] == kCubql};
}

namespace needs {

Needs triplets(const Arguments& arguments, const Object& /*object*/) {
  const size_t n = positive(arguments[Arg::count]);
  if (n == 0) return {};
  Needs needs{.buffers = {16 * n}, .writes_last = true, .destination = compact_matrix(arguments, Arg::rows)};
  if (arguments[Arg::offsets] != 0 && arguments[Arg::indices] != 0) {
    needs.spare = scan_scratch(n);  // It sums up these two once it has written the topology.
  } else {
    add(needs, {4 * n, 4 * n});
  }
  return needs;
}

Needs transpose(const Arguments& arguments, const Object& /*object*/) {
  const size_t n = positive(arguments[Arg::count]);
  if (n == 0 || n > INT_MAX / 2) return {};  // Warp doubles it as an int.
  Needs needs{
      .buffers = {16 * n}, .writes_last = true, .destination = compact_matrix(arguments, Arg::columns)};
  if (arguments[Arg::padded] == 0) return needs;
  const size_t rows = positive(arguments[Arg::columns]);
  add(needs, {4 * n, 4 * (rows + 1)});
  // Its row counts. Its offsets stay.
  needs.destination = {positive(arguments[Arg::padded]), 4 * rows, true};
  return needs;
}

Needs compress(const Arguments& arguments, const Object& /*object*/) {
  const size_t rows = positive(arguments[Arg::rows]);
  if (rows == 0 || arguments[Arg::compact] == 0) return {};
  const size_t n = positive(arguments[Arg::count]);
  // One empty row. Warp picks its first kernel by whether a row has room for more than 16 scalars.
  const size_t capacity = std::min<size_t>((n + rows - 1) / rows, 17);
  const size_t block_bytes = positive(arguments[Arg::block]) * positive(arguments[Arg::scalar]);
  uint64_t kernels = block_bytes * capacity > 16 * positive(arguments[Arg::scalar]) ? 1 : 2;
  for (const Arg choice : {Arg::block, Arg::scalar, Arg::with_values})
    kernels = mix(kernels, positive(arguments[choice]));
  kernels = mix(kernels, (n > 0 ? 2 : 0) + (arguments[Arg::values] != 0 ? 1 : 0));
  return {.buffers = {4 * (rows + 1)},
          .spare = std::max(scan_scratch(rows), select_scratch(n)),
          .miniature = {.bytes = 512 + capacity * block_bytes,
                        .kernels = kernels,
                        .values = {{Arg::rows, 1}, {Arg::count, capacity}, {Arg::row_counts, 0}},
                        .pointers = {{Arg::offsets, 0}, {Arg::indices, 256}, {Arg::values, 512}}},
          .destination = {positive(arguments[Arg::offsets]), 4 * (rows + 1)}};
}

Needs tile_volume(const Arguments& arguments, const Object& /*object*/) {
  return new_volume(arguments, false);
}
Needs voxel_volume(const Arguments& arguments, const Object& /*object*/) {
  return new_volume(arguments, true);
}

Needs tile_rebuild(const Arguments& arguments, const Object& object) {
  if (object.leaves <= 0) return {};
  Needs needs = volume_keys(positive(arguments[Arg::count]), false);
  needs.writes_last = true;
  return needs;
}

Needs voxel_rebuild(const Arguments& arguments, const Object& object) {
  const size_t leaves = positive(object.leaves);
  if (leaves == 0) return {};
  Needs needs = volume_keys(positive(arguments[Arg::count]), true);
  if (needs.has_no_points) return needs;
  add(needs, {4 * leaves, 8 * leaves});
  needs.spare = scan_scratch(leaves);
  needs.writes_last = true;
  return needs;
}

Needs volume_copy(const Arguments& arguments, const Object& /*object*/) {
  const size_t bytes = positive(arguments[Arg::size]);
  return arguments[Arg::copy] != 0 && bytes > 0 ? Needs{{bytes}} : Needs{};
}

Needs bvh(const Arguments& arguments, const Object& /*object*/) {
  Needs needs;
  const size_t n = positive(arguments[Arg::count]);
  const bool rejected = arguments[Arg::builder] == kCubql && arguments[Arg::groups] != 0;
  if (n > 0 && !rejected) add_tree(needs, n, arguments[Arg::builder]);
  needs.is_empty = n == 0;
  return needs;
}

Needs bvh_rebuild(const Arguments& /*arguments*/, const Object& object) {
  Needs needs{.writes_last = !object.is_cubql};  // cuBQL frees the old tree first.
  if (!object.is_cubql && object.items > 0) add_lbvh_scratch(needs, positive(object.items));
  return needs;
}

Needs mesh(const Arguments& arguments, const Object& /*object*/) {
  const size_t n = positive(arguments[Arg::count]);
  if (n == 0) return {.is_empty = true};
  Needs needs{{12 * n, 12 * n}};
  if (arguments[Arg::winding] != 0 && arguments[Arg::builder] != kCubql) add(needs, {288 * n});
  add_tree(needs, n, arguments[Arg::builder]);
  return needs;
}

Needs hash_grid(const Arguments& arguments, const Object& /*object*/) {
  // Its three dimensions. Warp's Python side keeps their product within an int.
  const size_t cells =
      positive(arguments[Arg::rows]) * positive(arguments[Arg::columns]) * positive(arguments[Arg::size]);
  return cells > 0 && cells <= INT_MAX ? Needs{{4 * cells, 4 * cells}} : Needs{};
}

// It makes room for one and a half times its points, at 16 bytes each, and as much again for groups.
Needs hash_grid_growth(const Arguments& arguments, const Object& object) {
  const int64_t points = std::max(arguments[Arg::count], point_count(arguments));
  const auto grown = [&](int64_t room) { return points > room ? points * 3 / 2 : room; };
  const int64_t items = grown(object.items);
  const int64_t keys = arguments[Arg::groups] != 0 ? grown(object.keys) : object.keys;
  return {.growth = 16 * positive(items - object.items + keys - object.keys),
          .grown_items = items,
          .grown_keys = keys};
}

}  // namespace needs
}  // namespace vramguard::warp
