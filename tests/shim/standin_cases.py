"""The stand-in's natives as cases for the fault sweep."""

import ctypes
import itertools
import os
import random
from contextlib import contextmanager

from tests.programs.standin.binding import CUBQL, LBVH, SAH, Runtime
from tests.support import driver, fault_sweep
from tests.support.fault_sweep import Case

COUNT = 500
HOST_COUNT = 5000  # So that a leak of what is staged on the host is large enough to see.


def shuffled(count=COUNT, seed=1):
    return random.Random(seed).sample(range(count), count)


def order_of(keys):
    return sorted(range(len(keys)), key=keys.__getitem__)


class Bench(Runtime):
    is_audited = True

    def driver_count(self):
        return driver.free_bytes(), driver.pool_used_bytes()

    def poison_free_memory(self):
        """On the simulated driver freed memory faults by itself, once its free has run."""
        driver.context_error()

    def sorts(self):
        keys, values = self.array(shuffled()), self.empty(COUNT)
        self.sort(keys, values)
        return keys.list() == list(range(COUNT))

    @contextmanager
    def fresh_sort_cache(self):
        yield
        self.core.standin_drop_sort_cache()


class Triplets(Case):
    native, reserves = "wp_bsr_matrix_from_triplets_device", True
    sums = None

    def __init__(self, warp):
        self.warp = warp
        self.pairs = [(key % 10, key % 70) for key in shuffled()]
        self.rows, self.columns = (warp.array(part) for part in zip(*self.pairs, strict=True))
        self.offsets, self.result = warp.array(range(11)), warp.array([0] * COUNT)
        warp.core.wp_cuda_launch_kernel(0, None, None, 0)  # Or `sums` would pass for an array that was just resized.

    def call(self):
        self.warp.triplets(self.rows, self.columns, self.offsets, self.result, self.sums)

    def is_right(self):
        offsets, columns = self.offsets.list(), self.result.list()
        found = [(row, column) for row in range(10) for column in columns[offsets[row] : offsets[row + 1]]]
        return found == sorted(set(self.pairs))

    def is_intact(self):
        return (self.offsets.list(), self.result.list()) == (list(range(11)), [0] * COUNT)


class SummedTriplets(Triplets):
    """Its last scratch comes after it has written the matrix."""

    spares = 3

    def __init__(self, warp):
        self.sums = warp.empty(COUNT)
        super().__init__(warp)

    def is_right(self):
        return super().is_right() and self.sums.list() == list(range(1, COUNT + 1))


class Compress(Case):
    native, reserves, spares = "wp_bsr_compress_inplace_device", True, 2

    def __init__(self, warp):
        self.core = warp.core
        self.offsets, self.columns = warp.array([0, 3, 5]), warp.array([1, -1, 4, -1, 2])

    def call(self):
        offsets, columns = self.offsets.address, self.columns.address
        self.core.wp_bsr_compress_inplace_device(2, 1, 4, 0, 5, False, 0, True, offsets, None, columns, None, False)

    def is_right(self):
        return (self.offsets.list(), self.columns.list()[:3]) == ([0, 2, 3], [1, 4, 2])

    def is_intact(self):
        return (self.offsets.list(), self.columns.list()) == ([0, 3, 5], [1, -1, 4, -1, 2])


class Sort(Case):
    native = "wp_radix_sort_pairs_int_device"

    def __init__(self, warp):
        self.warp, self.keys, self.values = warp, warp.array(shuffled()), warp.array(range(COUNT))

    def call(self):
        self.warp.sort(self.keys, self.values)

    def is_right(self):
        return self.values.list() == order_of(shuffled())


class Scan(Case):
    native = "wp_array_scan_int_device"

    def __init__(self, warp):
        self.core, self.input, self.output = warp.core, warp.array(shuffled()), warp.empty(COUNT)

    def call(self):
        if not self.core.wp_array_scan_int_device(self.input.address, self.output.address, COUNT, 4, 4, 1, True):
            raise RuntimeError("the scan failed")

    def is_right(self):
        return self.output.list() == list(itertools.accumulate(shuffled()))


class Sum(Case):
    native = "wp_array_sum_float_device"

    def __init__(self, warp):
        self.core, self.input, self.output = warp.core, warp.array(shuffled(), "f"), warp.empty(1, "f")

    def call(self):
        self.core.wp_array_sum_float_device(self.input.address, self.output.address, COUNT, 4, 1)

    def is_right(self):
        return self.output.list() == [sum(range(COUNT))]


class Fill(Case):
    native = "wp_memtile_device"

    def __init__(self, warp):
        self.core, self.output = warp.core, warp.empty(2000)

    def call(self):
        self.core.wp_memtile_device(None, self.output.address, (ctypes.c_int * 1000)(*range(1000)), 4000, 2)

    def is_right(self):
        return self.output.list() == 2 * list(range(1000))


class Bvh(Case):
    native, reserves, builder, count = "wp_bvh_create_device", True, LBVH, COUNT

    def __init__(self, warp):
        self.warp, self.keys, self.id = warp, warp.array(shuffled(self.count)), None

    def call(self):
        self.id = self.warp.core.wp_bvh_create_device(None, self.keys.address, None, self.count, self.builder, None, 1)

    def is_right(self):
        return self.warp.order(self.id, self.keys.count) == order_of(self.keys.list())

    def close(self):
        self.warp.core.wp_bvh_destroy_device(self.id)


class Cubql(Bvh):
    builder, count = CUBQL, HOST_COUNT


class Sah(Bvh):
    builder, count = SAH, HOST_COUNT


class BvhRebuild(Bvh):
    native = "wp_bvh_rebuild_device"

    def __init__(self, warp):
        super().__init__(warp)
        super().call()
        warp.core.standin_drop_sort_cache()
        self.keys.assign(shuffled(seed=2))

    def call(self):
        self.warp.core.wp_bvh_rebuild_device(self.id)

    def is_intact(self):
        return self.warp.order(self.id, COUNT) == order_of(shuffled())


class CubqlRebuild(BvhRebuild):
    reserves, stands, builder = False, False, CUBQL


class Mesh(Bvh):
    native = "wp_mesh_create_device"

    def call(self):
        points = self.keys.struct()
        self.id = self.warp.core.wp_mesh_create_device(
            None, points, points, points, 0, self.count, 0, self.builder, None, 1
        )

    def close(self):
        self.warp.core.wp_mesh_destroy_device(self.id)


class SahMesh(Mesh):
    builder, count = SAH, HOST_COUNT


class MeshSetPoints(Mesh):
    native, reserves, stands = "wp_mesh_set_points_device", False, False

    def __init__(self, warp):
        super().__init__(warp)
        super().call()
        self.keys = warp.array(shuffled(seed=2))

    def call(self):
        self.warp.core.wp_mesh_set_points_device(self.id, self.keys.struct())

    def is_intact(self):
        return self.is_right()


class FutureNative(Case):
    """No table has it, its name is of a new kind, and it keeps its scratch without a check."""

    native = "wp_future_reverse_gpu"

    def __init__(self, warp):
        self.core, self.values = warp.core, warp.array(range(COUNT))

    def call(self):
        self.core.wp_future_reverse_gpu(self.values.address, COUNT)

    def is_right(self):
        return self.values.list() == list(range(COUNT))[::-1]

    def close(self):
        self.core.wp_future_reverse_gpu(None, 0)


class HashGridGrowth(Bvh):
    native, reserves, stands = "wp_hash_grid_update_device", False, False

    def __init__(self, warp):
        self.warp, self.keys = warp, warp.array(shuffled(100))
        self.id = warp.core.wp_hash_grid_create_device(None, 1, 4, 4, 4)
        self.call()
        self.keys = warp.array(shuffled())

    def call(self):
        self.warp.core.wp_hash_grid_update_device(self.id, 1, 0.5, ctypes.byref(self.keys.struct()), None)

    def is_intact(self):
        return self.warp.order(self.id, 100) == order_of(shuffled(100))

    def close(self):
        self.warp.core.wp_hash_grid_destroy_device(self.id, 1)


_ALL = (
    *(Triplets, SummedTriplets, Compress, Sort, Scan, Sum, Fill, FutureNative),
    *(Bvh, Cubql, Sah, BvhRebuild, CubqlRebuild, Mesh, SahMesh, MeshSetPoints, HashGridGrowth),
)
CASES = {case.__name__: case for case in _ALL}


def sweep(name, lacking=()):
    """`lacking` lists device attributes to turn off."""
    driver.start()
    for attribute in lacking:
        driver.call("vramguard_sim_set_attribute", 0, attribute, 0)
    bench = Bench()
    return fault_sweep.sweep(bench, CASES[name])


@contextmanager
def no_room_for_code(warp):
    """A full device, on which a kernel has used up the page that the guard keeps for code."""
    other = Sum(warp)
    other.call()
    with driver.Ballast(leave=1):
        if os.environ.get("VRAMGUARD_GUARD") != "off":
            warp.core.standin_cold_kernel_after(0, b"page")
            other.call()
        yield
