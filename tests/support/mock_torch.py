"""A mock of PyTorch's caching allocator, under the names of its libraries."""

import ctypes

from tests.support import driver
from tests.support.driver import MIB
from tests.support.paths import PROGRAMS


class Allocator:
    """Sizes are in MiB. A copy of the library under another name stands for another framework."""

    def __init__(self, path=PROGRAMS / "libc10_cuda.so"):
        driver.start()
        self._profiler = ctypes.CDLL(str(PROGRAMS / "libc10.so"))
        self._library = ctypes.CDLL(str(path))

    def make(self, mib):
        self._library.make_tensor(ctypes.c_size_t(mib * MIB))

    def make_on_thread(self, mib, name):
        self._library.make_tensor_on_thread(ctypes.c_size_t(mib * MIB), name.encode())

    def drop(self, mib):
        self._library.drop_tensor(ctypes.c_size_t(mib * MIB))

    def make_segment(self, mib):
        self._library.make_segment.restype = ctypes.c_uint64
        return self._library.make_segment(ctypes.c_size_t(mib * MIB))

    def report(self, address, mib):
        self._library.report_tensor(ctypes.c_uint64(address), ctypes.c_int64(mib * MIB))

    def profiled(self):
        return self._profiler.profiled_bytes() // MIB
