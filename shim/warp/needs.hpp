// What each native will ask for, worked out from its arguments.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <vector>

#include "shim/warp/signature.hpp"

namespace vramguard::warp {

/// What the guard remembers of a volume, a tree, a mesh or a hash grid, for the natives that get only its id.
struct Object {
  void* destructor = nullptr;  ///< Tells the kinds of object apart.
  CUcontext context = nullptr;
  int64_t items = 0;   ///< A tree's items, or the points that a hash grid has room for.
  int64_t keys = 0;    ///< The points that a hash grid has room for in groups.
  int64_t leaves = 0;  ///< A rebuildable volume's capacity.
  bool is_cubql = false;

  /// Freed by a native that was then left. Warp still names them, and will free them again.
  std::vector<CUdeviceptr> lost_buffers;

  static Object made_by(const Arguments& arguments, void* destructor, CUcontext context);
};

/// Arguments that make a native launch the same kernels on a few bytes of scratch.
struct Miniature {
  size_t bytes = 0;
  uint64_t kernels = 0;  ///< Calls that agree in this launch the same kernels.
  std::vector<std::pair<Arg, uint64_t>> values;
  std::vector<std::pair<Arg, size_t>> pointers;  ///< Offsets into the scratch. A null pointer stays null.
};

/// The sparse matrix that a native writes.
struct Destination {
  CUdeviceptr address = 0;  ///< Of an array that nothing can read the matrix without.
  size_t bytes = 0;
  bool is_built_anew = false;
  /// Arrays that Python replaces before the call if they are too small.
  std::array<CUdeviceptr, 2> resized{};
};

/// What one call of a native is going to allocate, and what else its arguments show.
struct Needs {
  /// Exact sizes that the native surely holds all at once. A sum that cannot be had refuses the call, so
  /// nothing that is a guess belongs here.
  std::vector<size_t> buffers;

  /// A bound on CUB scratch that is asked for after the native has begun to rewrite its object.
  size_t spare = 0;

  /// For a native that frees its object's buffers first: how much larger the new ones surely are, and what
  /// they have room for.
  size_t growth = 0;
  int64_t grown_items = 0;
  int64_t grown_keys = 0;

  /// With the spare in hand, it makes its last allocation before it first writes to its object.
  bool writes_last = false;

  /// It was given nothing to build from. Warp's builders then read out of bounds, on the device or the host.
  bool is_empty = false;
  bool has_no_points = false;  ///< The same for a volume, which Warp then leaves as it was.

  /// For a native that cannot simply be called again after it has begun.
  Miniature miniature;

  Destination destination;
};

using NeedsOf = Needs (*)(const Arguments&, const Object&);

namespace needs {
Needs triplets(const Arguments& arguments, const Object& object);
Needs transpose(const Arguments& arguments, const Object& object);
Needs compress(const Arguments& arguments, const Object& object);
Needs tile_volume(const Arguments& arguments, const Object& object);
Needs voxel_volume(const Arguments& arguments, const Object& object);
Needs tile_rebuild(const Arguments& arguments, const Object& object);
Needs voxel_rebuild(const Arguments& arguments, const Object& object);
Needs volume_copy(const Arguments& arguments, const Object& object);
Needs bvh(const Arguments& arguments, const Object& object);
Needs bvh_rebuild(const Arguments& arguments, const Object& object);
Needs mesh(const Arguments& arguments, const Object& object);
Needs hash_grid(const Arguments& arguments, const Object& object);
Needs hash_grid_growth(const Arguments& arguments, const Object& object);
}  // namespace needs

}  // namespace vramguard::warp
