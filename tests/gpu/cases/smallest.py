"""Each native with nothing in it, or with one element. A function takes the count, and tells whether it was right."""

import functools

import numpy as np
import warp as wp
import warp.sparse as wps

from tests.gpu.cases.geometry import REACH, ask, sum_boxes_near, sum_faces_near, sum_points_near
from tests.gpu.cases.volumes import CAPACITY, look_up

ORIGIN = np.zeros((1, 3), dtype=np.float32)


def matrix(n, **options):
    rows, columns = wp.ones(n, dtype=int), wp.zeros(n, dtype=int)
    return wps.bsr_from_triplets(2, 2, rows, columns, wp.ones(n, dtype=float), **options)


def triplets(n):
    return matrix(n).offsets.numpy().tolist() == [0, 0, n]


def transpose(n):
    return wps.bsr_transposed(matrix(n)).offsets.numpy().tolist() == [0, n, n]


def compress(n):
    result = matrix(n, prune_numerical_zeros=False)
    wps.bsr_compress(result, inplace=True)
    return result.nnz_sync() == n


def matrix_of_no_rows(n):
    result = wps.bsr_zeros(n, n, float)
    wps.bsr_set_from_triplets(result, wp.zeros(n, dtype=int), wp.zeros(n, dtype=int), wp.ones(n, dtype=float))
    wps.bsr_compress(result, inplace=True)
    return wps.bsr_transposed(result).nnz_sync() == n


def sort(n):
    keys, values = wp.full(2 * n, 7, dtype=int), wp.full(2 * n, 3, dtype=int)
    wp.utils.radix_sort_pairs(keys, values, n)
    return keys.numpy()[:n].tolist() == [7] * n


def segmented_sort(n):
    keys, values = wp.full(2 * n, 7, dtype=int), wp.full(2 * n, 3, dtype=int)
    wp.utils.segmented_sort_pairs(keys, values, n, wp.array([0, n], dtype=int))
    return keys.numpy()[:n].tolist() == [7] * n


def scan(n):
    output = wp.zeros(n, dtype=int)
    wp.utils.array_scan(wp.full(n, 7, dtype=int), output)
    return output.numpy().tolist() == [7] * n


def reductions(n):
    values = wp.full(n, 3.0, dtype=float)
    return (wp.utils.array_sum(values), wp.utils.array_inner(values, values)) == (3 * n, 9 * n)


def encode(n):
    return wp.utils.runlength_encode(wp.ones(n, dtype=int), wp.empty(n, dtype=int), wp.empty(n, dtype=int)) == n


def fill(n):
    kind = wp.types.vector(1024, float)
    output = wp.zeros(n, dtype=kind)
    output.fill_(kind(2.0))
    return output.numpy().sum() == 2048 * n


def bvh(n, builder):
    corners = wp.zeros(n, dtype=wp.vec3)
    tree = wp.Bvh(corners, corners, constructor=builder)
    tree.refit()
    tree.rebuild()
    return n == 0 or ask(sum_boxes_near, tree.id, probes=ORIGIN) == [1]


def mesh(n, builder, winding=False):
    points = wp.array(np.float32([[0, 0, 0], [0.01, 0, 0], [0, 0.01, 0]]), dtype=wp.vec3)
    made = wp.Mesh(points, wp.array(np.arange(3 * n, dtype=np.int32), dtype=int), None, winding, builder)
    made.refit()
    return ask(sum_faces_near, made.id, probes=ORIGIN) == [n]


def hash_grid(n):
    grid, points = wp.HashGrid(4, 4, 4), wp.zeros(n, dtype=wp.vec3)
    grid.reserve(n)
    grid.build(points, REACH)
    return ask(sum_points_near, grid.id, points, probes=ORIGIN) == [n]


def hash_grid_cells(n):
    grid, points = wp.HashGrid(n, n, n), wp.zeros(1, dtype=wp.vec3)
    grid.build(points, REACH)
    return ask(sum_points_near, grid.id, points, probes=ORIGIN) == [1]


def _holds_origin(volume):
    index = wp.zeros(1, dtype=int)
    wp.launch(look_up, 1, [volume.id, wp.zeros(1, dtype=wp.vec3i), index])
    return index.numpy()[0] >= 0


def volume(n, by, rebuildable=False):
    points = wp.zeros(n, dtype=wp.vec3i)
    if by == "voxels":
        limits = {"max_active_voxels": 8, "max_leaf_nodes": 16, **CAPACITY} if rebuildable else {}
        made = wp.Volume.allocate_by_voxels(points, 1.0, **limits)
    else:
        made = wp.Volume.allocate_by_tiles(points, 1.0, None, **({"max_tiles": 16, **CAPACITY} if rebuildable else {}))
    return _holds_origin(made) == (n == 1)


def volume_rebuild(n):
    """From the other count, so that a rebuild that does nothing is wrong."""
    before = wp.zeros(1 - n, dtype=wp.vec3i)
    made = wp.Volume.allocate_by_voxels(before, 1.0, max_active_voxels=16, max_leaf_nodes=16, **CAPACITY)
    made.rebuild(wp.zeros(n, dtype=wp.vec3i))
    return _holds_origin(made) == (n == 1)


_BUILDERS = ("lbvh", "sah", "median", "cubql")
_PLAIN = (triplets, transpose, compress, matrix_of_no_rows, sort, segmented_sort, scan, reductions, encode, fill)
CASES = {
    **{case.__name__: case for case in (*_PLAIN, hash_grid, hash_grid_cells, volume_rebuild)},
    **{f"{case.__name__} {name}": functools.partial(case, builder=name) for case in (bvh, mesh) for name in _BUILDERS},
    "mesh winding": functools.partial(mesh, builder="lbvh", winding=True),
    **{
        f"volume {by} {rebuildable}": functools.partial(volume, by=by, rebuildable=rebuildable)
        for by in ("voxels", "tiles")
        for rebuildable in (False, True)
    },
}
