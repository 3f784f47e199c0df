#include "shim/warp/audit.hpp"

#include <algorithm>

#include "common/audited_warps.hpp"

namespace vramguard::warp {
namespace {

// clang-format off
constexpr auto kVersion118 = std::to_array<Function>({
    {"wp_bsr_matrix_from_triplets_device", "i i i:rows i i:count p p p p l b:masked p:offsets p:indices p:new_offsets p p:new_columns", needs::triplets},
    {"wp_bsr_transpose_device", "i i:columns i:count p p p p:new_offsets p:padded p:new_columns p p", needs::transpose},
    {"wp_bsr_compress_inplace_device", "i:rows i:block i:scalar i i:count b l b:compact p:offsets p:row_counts p:indices p:values b:with_values", needs::compress},

    {"wp_volume_from_tiles_device", "p:context p i:count p p p b p u p b:rebuildable u:leaves u u p", needs::tile_volume},
    {"wp_volume_index_from_tiles_device", "p:context p i:count p p p b b:rebuildable u:leaves u u p", needs::tile_volume},
    {"wp_volume_from_active_voxels_device", "p:context p i:count p p p b b:rebuildable u:voxels u:leaves u u p", needs::voxel_volume},
    {"wp_volume_create_device", "p:context p l:size b:copy b", needs::volume_copy},
    {"wp_volume_rebuild_from_tiles_device", "l p i:count p p p b p u p p", needs::tile_rebuild},
    {"wp_volume_index_rebuild_from_tiles_device", "l p i:count p p p b p", needs::tile_rebuild},
    {"wp_volume_rebuild_from_active_voxels_device", "l p i:count p p p b p", needs::voxel_rebuild},

    {"wp_bvh_create_device", "p:context p p i:count i:builder p:groups i", needs::bvh},
    {"wp_bvh_rebuild_device", "l", needs::bvh_rebuild},
    {"wp_mesh_create_device", "p:context A A A i i:count i:winding i:builder p i", needs::mesh},

    {"wp_hash_grid_create_device", "p:context i i:rows i:columns i:size", needs::hash_grid},
    {"wp_hash_grid_reserve_device", "l i i:count b:groups", needs::hash_grid_growth},
    {"wp_hash_grid_update_device", "l i d p:points p:groups", needs::hash_grid_growth},

    {"wp_alloc_device", "p:context l:size p:tag"},
    {"wp_alloc_device_default", "p:context l:size p:tag"},
    {"wp_alloc_device_async", "p:context l:size p:stream p:tag"},
    {"wp_alloc_device_managed", "p:context l:size p:tag"},
    {"wp_free_device", "p p:address"},
    {"wp_free_device_default", "p p:address"},
    {"wp_free_device_async", "p p:address p"},
    {"wp_memcpy_d2h", "p p:address p l:size p"},
    {"wp_cuda_context_get_stream", "p"},
    {"wp_array_sum_float_device", "l l i i i"},
});

// Each later version lists only what it changes or adds.
constexpr auto kVersion119 = std::to_array<Function>({
    {"wp_bsr_compress_inplace_device", "i:rows i i:block i:scalar i i:count b l b:compact p:offsets p:row_counts p:indices p:values b:with_values", needs::compress},
});
constexpr auto kVersion120 = std::to_array<Function>({
    {"wp_array_scan_int_device_temp_storage_size", "p i p"},
});
// clang-format on

constexpr auto kChanges = std::to_array<std::span<const Function>>({kVersion118, kVersion119, kVersion120});
static_assert(kChanges.size() == kAuditedWarps.size());

}  // namespace

bool is_audited(std::string_view version) { return std::ranges::count(kAuditedWarps, version) > 0; }

std::vector<Function> audited_functions(std::string_view version) {
  std::vector<Function> functions;
  for (size_t i = 0; i < kAuditedWarps.size(); ++i) {
    for (const Function& function : kChanges.at(i)) {
      std::erase_if(functions, [&](const Function& older) { return older.name == function.name; });
      functions.push_back(function);
    }
    if (kAuditedWarps.at(i) == version) break;
  }
  return functions;
}

std::optional<Function> function_declared_as(std::string_view name, std::string_view types) {
  std::optional<Function> newest;
  for (const auto changes : kChanges) {
    for (const Function& function : changes) {
      if (function.name == name && Signature::without_labels(function.signature) == types) newest = function;
    }
  }
  return newest;
}

}  // namespace vramguard::warp
