"""The stand-in's Python side. It binds its library as Warp does, and needs only the standard library."""

import array
import ctypes
from ctypes import c_bool, c_char_p, c_double, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p

from tests.support.paths import BUILD

LIBRARY = BUILD / "tests/libstandin.so"
SAH, LBVH, CUBQL = 0, 2, -1


class ArrayStruct(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("gradient", c_void_p), ("shape", c_int * 4), ("rest", c_int * 5))


class Wide(ctypes.Structure):
    _fields_ = (("numbers", ctypes.c_int64 * 80),)


class Pair(ctypes.Structure):
    _fields_ = (("first", ctypes.c_int64), ("last", ctypes.c_int64))


P, N = c_void_p, c_int
BINDINGS = {
    "wp_init": (N, [c_char_p]),
    "wp_alloc_device": (P, [P, c_size_t, c_char_p]),
    "wp_alloc_device_async": (P, [P, c_size_t, P, c_char_p]),
    "wp_free_device": (None, [P, P]),
    "wp_memcpy_h2d": (c_bool, [P, P, P, c_size_t]),
    "wp_memcpy_d2h": (c_bool, [P, P, P, c_size_t, P]),
    "wp_memset_device": (c_bool, [P, P, N, c_size_t, P]),
    "wp_cuda_launch_kernel": (c_size_t, [c_uint64, P, P, N]),
    "wp_cuda_context_get_stream": (P, [P]),
    "wp_radix_sort_pairs_int_device": (None, [P, P, N, N, N, N]),
    "wp_array_scan_int_device": (c_bool, [P, P, N, N, N, N, c_bool]),
    "wp_array_scan_int_device_temp_storage_size": (c_bool, [P, N, P]),
    "wp_array_sum_float_device": (None, [P, P, N, N, N]),
    "wp_bsr_matrix_from_triplets_device": (None, [N] * 5 + [P] * 4 + [c_uint64, c_bool] + [P] * 5),
    "wp_bsr_compress_inplace_device": (None, [N] * 5 + [c_bool, c_uint64, c_bool] + [P] * 4 + [c_bool]),
    "wp_memtile_device": (None, [P, P, P, c_size_t, c_size_t]),
    "wp_future_device": (c_double, [c_double] + [N] * 9 + [c_float]),
    "wp_future_reverse_gpu": (None, [P, N]),
    "wp_future_count_device": (None, [P]),
    "wp_future_ends_device": (Pair, [Wide]),
    "wp_bvh_create_device": (c_uint64, [P, P, P, N, N, P, N]),
    "wp_bvh_rebuild_device": (None, [c_uint64]),
    "wp_bvh_refit_device": (None, [c_uint64]),
    "wp_bvh_destroy_device": (None, [c_uint64]),
    "wp_mesh_create_device": (c_uint64, [P] + [ArrayStruct] * 3 + [N] * 4 + [P, N]),
    "wp_mesh_refit_device": (N, [c_uint64]),
    "wp_mesh_set_points_device": (N, [c_uint64, ArrayStruct]),
    "wp_mesh_destroy_device": (None, [c_uint64]),
    "wp_hash_grid_create_device": (c_uint64, [P, N, N, N, N]),
    "wp_hash_grid_reserve_device": (None, [c_uint64, N, N, c_bool]),
    "wp_hash_grid_update_device": (None, [c_uint64, N, c_double, P, P]),
    "wp_hash_grid_destroy_device": (None, [c_uint64, N]),
    "wp_volume_index_from_tiles_device": (c_uint64, [P, P, N, P, P, P, c_bool, c_bool, c_uint, c_uint, c_uint, P]),
    "wp_volume_index_rebuild_from_tiles_device": (None, [c_uint64, P, N, P, P, P, c_bool, P]),
    "wp_cuda_graph_create_exec": (c_bool, [P, P, P, P]),
    "wp_cuda_graph_launch": (c_bool, [P, P]),
    "wp_apic_launch": (c_bool, [P, N]),
    "standin_order": (P, [c_uint64]),
}


class Runtime:
    def __init__(self, path=LIBRARY):
        self.core = ctypes.CDLL(str(path))
        for name, (result, arguments) in BINDINGS.items():
            getattr(self.core, name).restype = result
            getattr(self.core, name).argtypes = arguments
        if self.core.wp_init(b"") != 0:
            raise RuntimeError("the stand-in runs on the simulated driver alone")

    def empty(self, count, code="i"):
        return Buffer(self, count, code)

    def array(self, values, code="i"):
        return Buffer(self, len(values), code).assign(values)

    def read(self, address, count, code="i"):
        host = array.array(code, bytes(4 * count))
        if not self.core.wp_memcpy_d2h(None, host.buffer_info()[0], address, 4 * count, None):
            raise RuntimeError("the copy from the device failed")
        return host.tolist()

    def sort(self, keys, values):
        self.core.wp_radix_sort_pairs_int_device(keys.address, values.address, keys.count, 0, 32, 4)

    def triplets(self, rows, columns, offsets, sorted_columns, sums=None):
        shape = (1, 4, offsets.count - 1, 0, rows.count)
        inputs = (None, rows.address, columns.address, None, 0, False, *2 * [sums and sums.address])
        self.core.wp_bsr_matrix_from_triplets_device(*shape, *inputs, offsets.address, None, sorted_columns.address)

    def order(self, identity, count, ids=None):
        """Queries an object in a kernel, which gets its id, or else the array `ids`."""
        answer = self.empty(count)
        if self.core.wp_cuda_launch_kernel(identity, ids and ids.address, answer.address, count):
            raise RuntimeError("the launch failed")
        return answer.list()


class Buffer:
    """Four-byte items on the device."""

    address = None

    def __init__(self, runtime, count, code):
        self.runtime, self.count, self.code = runtime, count, code
        self.address = runtime.core.wp_alloc_device(None, 4 * count, None)
        if not self.address:
            raise RuntimeError(f"Failed to allocate {4 * count} bytes")

    def __del__(self):
        if self.address:
            self.runtime.core.wp_free_device(None, self.address)

    def assign(self, values):
        host = array.array(self.code, values)
        self.runtime.core.wp_memcpy_h2d(None, self.address, host.buffer_info()[0], 4 * len(host))
        return self

    def list(self):
        return self.runtime.read(self.address, self.count, self.code)

    def struct(self):
        return ArrayStruct(self.address, None, (self.count, 0, 0, 0))
