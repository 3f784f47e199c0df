// The stand-in's trees, meshes and hash grids. Each holds its items' indices, sorted by an integer key.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>

#include "tests/programs/standin/runtime.hpp"

using namespace standin;

namespace {

constexpr int kCubql = -1;
constexpr int kSah = 0;

struct Array {
  int* data;
  void* gradient;
  std::array<int, 4> shape;
  std::array<int, 5> rest;  // Four strides, and the number of dimensions.
};
static_assert(sizeof(Array) == 56);

struct Object {
  const int* keys = nullptr;
  int count = 0;
  int builder = 0;
  int* order = nullptr;
  std::array<void*, 8> others{};
};

std::mutex descriptors_mutex;
std::map<uint64_t, Object> descriptors;

Object descriptor(uint64_t id) {
  const std::scoped_lock lock(descriptors_mutex);
  return descriptors[id];
}

uint64_t commit(const void* id, const Object& object) {
  const std::scoped_lock lock(descriptors_mutex);
  descriptors[reinterpret_cast<uint64_t>(id)] = object;
  return reinterpret_cast<uint64_t>(id);
}

/// Warp's vectors come from `malloc`, since it has a C++ library of its own.
using HostBuffer = std::unique_ptr<int, decltype(&std::free)>;
HostBuffer host_buffer(size_t count) {
  HostBuffer buffer(static_cast<int*>(std::malloc(count * sizeof(int))), &std::free);  // NOLINT(*-no-malloc)
  if (count > 0) std::fill_n(static_cast<volatile int*>(buffer.get()), count, 0);
  return buffer;
}

void fill_and_sort(const int* source, int* keys, int* order, int count) {
  launch([=] { std::copy_n(source, count, keys), std::iota(order, order + count, 0); });
  sort_pairs(keys, order, count);
}

void build_lbvh(const Object& tree) {
  const auto n = static_cast<size_t>(tree.count);
  const std::array scratch{allocate<int>(2 * n),     allocate<int>(4 * n),     allocate<int>(n),
                           allocate<int>(2 * n - 1), allocate<int>(2 * n - 1), allocate<int>(2 * n - 1)};
  launch([=] { std::ranges::for_each(scratch, [](int* buffer) { *buffer = 0; }); });
  fill_and_sort(tree.keys, scratch[1], scratch[0], tree.count);
  wp_memcpy_d2d(nullptr, tree.order, scratch[0], 4 * n, nullptr);
  for (int* buffer : scratch) free_scratch(buffer);
}

void build_on_host(Object& tree) {
  const auto n = static_cast<size_t>(tree.count);
  const HostBuffer keys = host_buffer(n);
  const HostBuffer order = host_buffer(n);
  wp_memcpy_d2h(nullptr, keys.get(), tree.keys, 4 * n, nullptr);
  if (n == 0) std::abort();  // Warp reads a null root.
  std::iota(order.get(), order.get() + n, 0);
  std::sort(order.get(), order.get() + n, [&](int a, int b) { return keys.get()[a] < keys.get()[b]; });
  for (size_t i = 0; i < 4; ++i) tree.others.at(i) = allocate<char>((i < 2 ? 16 : 4) * (2 * n - 1));
  tree.order = allocate<int>(n);
  wp_memcpy_h2d(nullptr, tree.order, order.get(), 4 * n);
}

void build_cubql(Object& tree) {
  const auto n = static_cast<size_t>(tree.count);
  int* boxes = allocate<int>(6 * n, "(native:bvh)");
  launch([boxes, tree] { std::copy_n(tree.keys, tree.count, boxes); });
  auto* state = static_cast<int*>(allocate_behind_warps_back(96 * n));
  auto* order = static_cast<int*>(allocate_behind_warps_back(4 * n));
  launch([=] {
    *state = static_cast<int>(n);
    std::iota(order, order + n, 0);
    std::stable_sort(order, order + n, [&](int a, int b) { return boxes[a] < boxes[b]; });
  });
  const auto nodes = static_cast<size_t>(std::max(read_behind_warps_back(state), 0));
  auto* built = static_cast<int*>(allocate_behind_warps_back(4 * n));
  launch([=] { std::fill_n(built, n, 1); });
  free_behind_warps_back(state);
  if (nodes > 0) {
    const HostBuffer walked = host_buffer(nodes);
    wp_memcpy_d2h(nullptr, walked.get(), built, 4 * nodes, nullptr);
    if (*walked == 0) std::abort();  // A node of zeros is its own child, and Warp's walk never ends.
  }
  free_behind_warps_back(built);
  tree.others[0] = allocate<char>(80 * n);
  tree.order = allocate<int>(n);
  wp_memcpy_d2d(nullptr, tree.order, order, 4 * n, nullptr);
  free_behind_warps_back(order);
  free_scratch(boxes);
}

void build_tree(Object& tree) {
  if (tree.builder == kCubql) return build_cubql(tree);
  if (tree.builder == kSah) return build_on_host(tree);
  const size_t nodes = 2 * static_cast<size_t>(tree.count) - 1;
  for (size_t i = 0; i < 4; ++i) tree.others.at(i) = allocate<char>((i < 2 ? 16 : 4) * nodes, "(native:bvh)");
  tree.order = allocate<int>(static_cast<size_t>(tree.count));
  wp_memset_device(nullptr, tree.others[0], 0, 16 * nodes, nullptr);
  build_lbvh(tree);
}

/// With STANDIN_FREES_DIRECTLY, an object's buffers go the way that Warp 1.20's scratch does.
void free_kept(void* buffer) {
  if (buffer != nullptr && std::getenv("STANDIN_FREES_DIRECTLY") != nullptr) return free_scratch(buffer);
  wp_free_device(nullptr, buffer);
}

void destroy(uint64_t id) {
  const Object object = descriptor(id);
  free_kept(object.order);
  for (void* buffer : object.others) free_kept(buffer);
  wp_free_device(nullptr, reinterpret_cast<void*>(id));
  const std::scoped_lock lock(descriptors_mutex);
  descriptors.erase(id);
}

}  // namespace

EXPORT const int* standin_order(uint64_t id) { return descriptor(id).order; }

/// A user's kernel that queries an object. It gets the id itself, or an array that holds it.
EXPORT size_t wp_cuda_launch_kernel(uint64_t id, uint64_t* ids, int* answer, int count) {
  const Array array{reinterpret_cast<int*>(ids), nullptr, {1}, {sizeof id, 0, 0, 0, 1}};
  return launch([=] {
    const auto* held = reinterpret_cast<const uint64_t*>(array.data);
    std::copy_n(descriptor(held != nullptr ? *held : id).order, count, answer);
  });
}

EXPORT uint64_t wp_bvh_create_device(void*, const int* keys, void*, int count, int builder, void*, int) {
  Object tree{keys, count, builder};
  build_tree(tree);
  return commit(allocate<Object>(1), tree);
}

EXPORT void wp_bvh_rebuild_device(uint64_t id) {
  Object tree = descriptor(id);
  if (tree.builder != kCubql) return build_lbvh(tree);
  free_kept(tree.others[0]);
  free_kept(tree.order);
  build_cubql(tree);
  commit(reinterpret_cast<void*>(id), tree);
}

EXPORT void wp_bvh_refit_device(uint64_t id) {
  wp_memset_device(nullptr, descriptor(id).others[0], 0, 4, nullptr);
}

/// Its scan takes the place of the mean edge length's: without it, the mesh answers wrongly.
EXPORT int wp_mesh_refit_device(uint64_t id) {
  const Object mesh = descriptor(id);
  launch([=] { std::fill_n(mesh.order, mesh.count, 1); });
  scan(mesh.order, mesh.order, mesh.count);
  launch([=] {
    std::for_each(mesh.order, mesh.order + mesh.count, [](int& index) { --index; });
    std::sort(mesh.order, mesh.order + mesh.count, [&](int a, int b) { return mesh.keys[a] < mesh.keys[b]; });
  });
  return 1;
}

EXPORT int wp_mesh_set_points_device(uint64_t id, Array points) {
  Object mesh = descriptor(id);
  mesh.keys = points.data;
  wp_memcpy_h2d(nullptr, reinterpret_cast<void*>(id), &mesh, sizeof mesh);
  return wp_mesh_refit_device(commit(reinterpret_cast<void*>(id), mesh));
}

EXPORT uint64_t wp_mesh_create_device(void*, Array points, Array, Array, int, int count, int, int builder,
                                      void*, int) {
  Object mesh{points.data, count, builder};
  int* lengths = allocate<int>(3 * static_cast<size_t>(count));
  mesh.others[4] = lengths;
  mesh.others[5] = allocate<int>(3 * static_cast<size_t>(count));
  const Object* id = allocate<Object>(1);
  scan(lengths, lengths, count);
  if (count == 0) launch([=] { *static_cast<volatile int*>(lengths) = 0; });
  build_tree(mesh);
  return commit(id, mesh);
}

EXPORT uint64_t wp_hash_grid_create_device(void*, int, int x, int y, int z) {
  const size_t cells = static_cast<size_t>(x) * static_cast<size_t>(y) * static_cast<size_t>(z);
  const Object grid{.others = {nullptr, allocate<int>(cells), allocate<int>(cells)}};
  return commit(allocate<Object>(1), grid);
}

EXPORT void wp_hash_grid_reserve_device(uint64_t id, int, int count, bool) {
  Object grid = descriptor(id);
  if (count <= grid.count) return;
  wp_free_device(nullptr, grid.others[0]);
  wp_free_device(nullptr, grid.order);
  grid.count = count * 3 / 2;
  grid.others[0] = allocate<int>(2 * static_cast<size_t>(grid.count));
  grid.order = allocate<int>(2 * static_cast<size_t>(grid.count));
  commit(reinterpret_cast<void*>(id), grid);
}

EXPORT void wp_hash_grid_update_device(uint64_t id, int type, double, const Array* points, void*) {
  const int count = points->shape[0];
  wp_hash_grid_reserve_device(id, type, count, false);
  const Object grid = descriptor(id);
  if (count > 0) fill_and_sort(points->data, static_cast<int*>(grid.others[0]), grid.order, count);
  wp_memset_device(nullptr, grid.others[1], 0, 4, nullptr);
  wp_memcpy_h2d(nullptr, reinterpret_cast<void*>(id), &grid, sizeof grid);
}

/// With no points it only sets the status, if it has one.
EXPORT void wp_volume_index_rebuild_from_tiles_device(uint64_t id, const int* points, int count, void*, void*,
                                                      void*, bool, int* status) {
  Object volume = descriptor(id);
  volume.keys = points;
  if (count > 0) build_lbvh(volume);
  if (count == 0 && status != nullptr) launch([=] { *status = 1; });
}

EXPORT uint64_t wp_volume_index_from_tiles_device(void*, const int* points, int count, void*, void*, void*,
                                                  bool, bool, uint32_t leaves, uint32_t, uint32_t, void*) {
  const Object volume{points, static_cast<int>(leaves), 0, allocate<int>(leaves)};
  if (count > 0) build_lbvh(volume);
  return commit(allocate<Object>(1), volume);
}

EXPORT void wp_volume_destroy_device(uint64_t id) { destroy(id); }
EXPORT void wp_bvh_destroy_device(uint64_t id) { destroy(id); }
EXPORT void wp_mesh_destroy_device(uint64_t id) { destroy(id); }
EXPORT void wp_hash_grid_destroy_device(uint64_t id, int) { destroy(id); }

/// Calls a native through the PLT, as Warp's replay of a saved graph does.
EXPORT bool wp_apic_launch(const int* keys, int count) {
  const uint64_t tree = wp_bvh_create_device(nullptr, keys, nullptr, count, 2, nullptr, 1);
  if (tree != 0) wp_bvh_destroy_device(tree);
  return tree != 0;
}
