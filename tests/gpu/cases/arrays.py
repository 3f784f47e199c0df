"""Sorts, scans, reductions, encoding and large fills, judged against NumPy."""

import numpy as np
import warp as wp

from tests.gpu.cases.bench import rng
from tests.support.fault_sweep import Case

COUNT = 100_000


class ArrayCase(Case):
    capturable = True
    dtype = np.int32

    def __init__(self, bench):
        self.numbers = rng().integers(8, size=COUNT).astype(self.dtype)
        self.input = wp.array(self.numbers)
        self.output = wp.zeros_like(self.input)
        self.one = wp.zeros(1, dtype=self.input.dtype)


class Sort(ArrayCase):
    def __init__(self, bench):
        self.numbers = rng().permutation(COUNT).astype(self.dtype)
        self.keys = wp.array(np.tile(self.numbers, 2))
        self.values = wp.array(np.arange(2 * COUNT, dtype=np.int32))

    def call(self):
        wp.utils.radix_sort_pairs(self.keys, self.values, COUNT)

    def is_right(self):
        return np.array_equal(self.values.numpy()[:COUNT], np.argsort(self.numbers))

    def is_intact(self):
        return np.array_equal(self.keys.numpy()[:COUNT], self.numbers)


class SegmentedSort(Sort):
    def __init__(self, bench):
        super().__init__(bench)
        self.starts = wp.array(np.arange(0, COUNT + 1, 1000, dtype=np.int32))

    def call(self):
        wp.utils.segmented_sort_pairs(self.keys, self.values, COUNT, self.starts)

    def is_right(self):
        return np.array_equal(self.keys.numpy()[:COUNT], np.sort(self.numbers.reshape(-1, 1000)).ravel())


class Scan(ArrayCase):
    def call(self):
        wp.utils.array_scan(self.input, self.output)

    def is_right(self):
        return np.array_equal(self.output.numpy(), np.cumsum(self.numbers))


class Sum(ArrayCase):
    def call(self):
        wp.utils.array_sum(self.input, out=self.one)

    def is_right(self):
        return self.one.numpy()[0] == self.numbers.sum()


class Inner(ArrayCase):
    def call(self):
        wp.utils.array_inner(self.input, self.input, out=self.one)

    def is_right(self):
        return self.one.numpy()[0] == np.sum(self.numbers**2)


class Encode(ArrayCase):
    native = "wp_runlength_encode_int_device"

    def __init__(self, bench):
        super().__init__(bench)
        self.lengths = wp.zeros_like(self.input)

    def call(self):
        wp.utils.runlength_encode(self.input, self.output, self.lengths, self.one)

    def is_right(self):
        runs = self.one.numpy()[0]
        return np.array_equal(np.repeat(self.output.numpy()[:runs], self.lengths.numpy()[:runs]), self.numbers)


class Fill(ArrayCase):
    """A value of 4,096 bytes, which is too large to travel as a kernel argument."""

    native, step = "wp_memtile_device", 1
    kind = wp.types.vector(1024, float)

    def __init__(self, bench):
        self.output = wp.zeros(8, dtype=self.kind)[:: self.step]

    def call(self):
        self.output.fill_(self.kind(*range(1024)))

    def is_right(self):
        return bool(np.all(self.output.numpy() == np.arange(1024)))


class StridedFill(Fill):
    native, step = "wp_array_fill_device", 2


_DTYPES = {
    "int": np.int32,
    "uint": np.uint32,
    "int64": np.int64,
    "uint64": np.uint64,
    "float": np.float32,
    "double": np.float64,
}


def _for_types(base, stem, names):
    return [
        type(base.__name__ + name.title(), (base,), {"dtype": _DTYPES[name], "native": f"wp_{stem}_{name}_device"})
        for name in names
    ]


CASES = (
    *_for_types(Sort, "radix_sort_pairs", _DTYPES),
    *_for_types(SegmentedSort, "segmented_sort_pairs", ["int", "float"]),
    *_for_types(Scan, "array_scan", ["int", "int64", "float", "double"]),
    *_for_types(Sum, "array_sum", ["float", "double"]),
    *_for_types(Inner, "array_inner", ["float", "double"]),
    Encode,
    Fill,
    StridedFill,
)
