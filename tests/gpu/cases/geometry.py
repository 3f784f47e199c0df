"""Trees, meshes and hash grids, judged by real queries against a NumPy search."""

import numpy as np
import warp as wp

from tests.gpu.cases.bench import rng
from tests.support.fault_sweep import Case

COUNT = 20_000
REACH = 0.05
MEAN_EDGE_OFFSET = 320  # In Warp's Mesh struct, which a mesh's id points at.
PROBES = rng(7).random((16, 3), dtype=np.float32)

wp.set_module_options({"enable_backward": False})


@wp.kernel
def sum_boxes_near(tree: wp.uint64, probes: wp.array(dtype=wp.vec3), sums: wp.array(dtype=int)):
    probe = probes[wp.tid()]
    query = wp.bvh_query_aabb(tree, probe - wp.vec3(REACH), probe + wp.vec3(REACH))
    index = wp.int32(0)
    while wp.bvh_query_next(query, index):
        sums[wp.tid()] += index + 1


@wp.kernel
def sum_faces_near(mesh: wp.uint64, probes: wp.array(dtype=wp.vec3), sums: wp.array(dtype=int)):
    probe = probes[wp.tid()]
    for index in wp.mesh_query_aabb(mesh, probe - wp.vec3(REACH), probe + wp.vec3(REACH)):
        sums[wp.tid()] += index + 1


@wp.kernel
def sum_points_near(
    grid: wp.uint64, probes: wp.array(dtype=wp.vec3), sums: wp.array(dtype=int), points: wp.array(dtype=wp.vec3)
):
    probe = probes[wp.tid()]
    for index in wp.hash_grid_query(grid, probe, REACH):
        if wp.max(wp.abs(points[index] - probe)) <= REACH:
            sums[wp.tid()] += index + 1


@wp.kernel
def sign_at(mesh: wp.uint64, probes: wp.array(dtype=wp.vec3), signs: wp.array(dtype=int)):
    signs[wp.tid()] = int(wp.mesh_query_point_sign_winding_number(mesh, probes[wp.tid()], 10.0).sign)


@wp.kernel
def first_index(mesh: wp.uint64, sums: wp.array(dtype=int)):
    sums[0] = wp.mesh_get_index(mesh, 0)


@wp.kernel
def first_index_by_array(meshes: wp.array(dtype=wp.uint64), sums: wp.array(dtype=int)):
    sums[0] = wp.mesh_get_index(meshes[0], 0)


def query(mesh, sums):
    """By its id, or by an array that holds that. It allocates nothing."""
    wp.launch(first_index_by_array if isinstance(mesh, wp.array) else first_index, 1, [mesh, sums])


def ask(kernel, identity, *more, probes=PROBES):
    answers = wp.zeros(len(probes), dtype=int)
    wp.launch(kernel, len(probes), [identity, wp.array(probes, dtype=wp.vec3), answers, *more])
    return answers.numpy().tolist()


def search(lowers, uppers):
    reach = np.float32(REACH)
    near = [np.all((lowers <= probe + reach) & (uppers >= probe - reach), axis=1) for probe in PROBES]
    return [int((np.flatnonzero(one) + 1).sum()) for one in near]


def scattered(count, seed):
    return rng(seed).random((count, 3), dtype=np.float32)


class Lbvh(Case):
    native, reserves, builder = "wp_bvh_create_device", True, "lbvh"

    def __init__(self, bench, count=COUNT):
        self.lowers, self.uppers = wp.empty(count, dtype=wp.vec3), wp.empty(count, dtype=wp.vec3)
        self.place(seed=1)

    def place(self, seed):
        lowers = scattered(len(self.lowers), seed)
        self.lowers.assign(lowers)
        self.uppers.assign(lowers + np.float32(0.01))
        self.expected = search(lowers, lowers + np.float32(0.01))

    def call(self):
        self.tree = wp.Bvh(self.lowers, self.uppers, constructor=self.builder)

    def is_right(self):
        return ask(sum_boxes_near, self.tree.id) == self.expected


class LbvhRebuild(Lbvh):
    native, capturable = "wp_bvh_rebuild_device", True

    def __init__(self, bench, count=COUNT):
        super().__init__(bench, count)
        with bench.elsewhere():
            super().call()
        self.place(seed=2)

    def call(self):
        self.tree.rebuild()

    def is_intact(self):
        """The old tree must answer for the old boxes."""
        self.place(seed=1)
        try:
            return self.is_right()
        finally:
            self.place(seed=2)


class CubqlRebuild(LbvhRebuild):
    reserves, stands, capturable, builder = False, False, False, "cubql"


class LbvhMesh(Case):
    """Small tetrahedra, so that a winding number means something."""

    native, reserves = "wp_mesh_create_device", True
    builder, winding = "lbvh", False
    CORNERS = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]) * np.float32(0.01)
    FACES = np.int32([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])

    def __init__(self, bench, count=COUNT):
        self.faces = (4 * np.arange(count // 4, dtype=np.int32)[:, None, None] + self.FACES).reshape(-1, 3)
        self.indices = wp.array(self.faces.ravel())
        self.points = self.place(seed=1)

    def place(self, seed):
        self.origins = scattered(len(self.faces) // 4, seed)
        points = (self.origins[:, None] + self.CORNERS).reshape(-1, 3)
        self.expected = search(points[self.faces].min(axis=1), points[self.faces].max(axis=1))
        return wp.array(points, dtype=wp.vec3)

    def call(self):
        self.mesh = wp.Mesh(self.points, self.indices, None, self.winding, self.builder)

    def is_right(self):
        inside_and_out = np.float32([self.origins[0] + 0.002, [-0.5, -0.5, -0.5]])
        signs_are_right = not self.winding or ask(sign_at, self.mesh.id, probes=inside_and_out) == [-1, 1]
        return signs_are_right and ask(sum_faces_near, self.mesh.id) == self.expected


class WindingMesh(LbvhMesh):
    winding = True


class MeshRefit(LbvhMesh):
    native, reserves, stands, capturable = "wp_mesh_refit_device", False, False, True

    def __init__(self, bench):
        super().__init__(bench)
        super().call()
        self.moved = self.place(seed=2)

    def call(self):
        wp.copy(self.points, self.moved)
        self.mesh.refit()

    def is_right(self):
        """The mean edge length, which the scan feeds, is the only thing that a bare failure gets wrong."""
        mean_edge = np.mean(np.linalg.norm(self.CORNERS[self.FACES] - self.CORNERS[np.roll(self.FACES, 1, 1)], axis=2))
        stored = wp.array(ptr=self.mesh.id + MEAN_EDGE_OFFSET, shape=1, dtype=float)
        return super().is_right() and abs(stored.numpy()[0] - mean_edge) < 1e-5

    def is_intact(self):
        return self.is_right()


class MeshSetPoints(MeshRefit):
    native, capturable = "wp_mesh_set_points_device", False

    def call(self):
        self.mesh.points = self.moved


class HashGrid(Case):
    native, reserves = "wp_hash_grid_create_device", True
    groups = None

    def __init__(self, bench, count=COUNT):
        self.points = wp.array(scattered(count, 1), dtype=wp.vec3)

    def call(self):
        self.grid = wp.HashGrid(32, 32, 32)

    def finds(self, points):
        return ask(sum_points_near, self.grid.id, points) == search(points.numpy(), points.numpy())

    def is_right(self):
        self.grid.build(self.points, REACH, self.groups)
        return self.finds(self.points)


class HashGridReserve(HashGrid):
    native, reserves, stands = "wp_hash_grid_reserve_device", False, False

    def __init__(self, bench, count=COUNT):
        super().__init__(bench, count)
        super().call()
        self.fewer = wp.array(scattered(count // 2, 2), dtype=wp.vec3)
        with bench.elsewhere():
            self.grid.build(self.fewer, REACH)

    def call(self):
        self.grid.reserve(len(self.points), with_groups=True)

    def is_intact(self):
        return self.finds(self.fewer)


class HashGridUpdate(HashGridReserve):
    native, capturable = "wp_hash_grid_update_device", True

    def call(self):
        self.grid.build(self.points, REACH, self.groups)

    def is_right(self):
        return self.finds(self.points)


class GroupedHashGridUpdate(HashGridUpdate):
    def __init__(self, bench):
        super().__init__(bench)
        self.groups = wp.array(np.arange(COUNT, dtype=np.int32) % 3)


CASES = (
    Lbvh,
    *[type(f"{name.title()}Bvh", (Lbvh,), {"builder": name}) for name in ("sah", "median", "cubql")],
    LbvhRebuild,
    CubqlRebuild,
    LbvhMesh,
    *[type(f"{name.title()}Mesh", (LbvhMesh,), {"builder": name}) for name in ("sah", "cubql")],
    WindingMesh,
    MeshRefit,
    MeshSetPoints,
    HashGrid,
    HashGridReserve,
    HashGridUpdate,
    GroupedHashGridUpdate,
)
