"""Sparse natives, judged against SciPy."""

import numpy as np
import scipy.sparse
import warp as wp
import warp.sparse as wps

from tests.gpu.cases.bench import rng
from tests.support.fault_sweep import Case

ROWS, COLUMNS = 3000, 2000


def to_scipy(matrix):
    """Reads a compact or a padded matrix, one row of `values` for each block."""
    offsets = matrix.offsets.numpy()[: matrix.nrow + 1]
    counts = np.diff(offsets) if matrix.row_counts is None else matrix.row_counts.numpy()[: matrix.nrow]
    starts = np.concatenate([[0], np.cumsum(counts)])
    blocks = np.repeat(offsets[:-1] - starts[:-1], counts) + np.arange(starts[-1])
    values = matrix.values.numpy()[blocks].reshape(len(blocks), -1)[:, 0]
    return scipy.sparse.csr_array((values, matrix.columns.numpy()[blocks], starts), shape=(matrix.nrow, matrix.ncol))


def equal(matrix, expected):
    try:
        found = to_scipy(matrix)
    except (ValueError, IndexError):
        return False
    return all(np.array_equal(getattr(found, part), getattr(expected, part)) for part in ("indptr", "indices", "data"))


def with_room(rows, columns, capacity):
    """A matrix with a 1 at the start of each row, and arrays that need not grow. No native is called for it."""
    matrix = wps.bsr_zeros(rows, columns, float)
    matrix.offsets.assign(np.arange(rows + 1, dtype=np.int32))
    matrix.columns, matrix.values = wp.zeros(capacity, dtype=int), wp.ones(capacity, dtype=float)
    matrix.notify_nnz_changed(nnz=rows)
    return matrix


class Triplets(Case):
    native, reserves, capturable = "wp_bsr_matrix_from_triplets_device", True, True
    spares = 2  # Its encode and its scan.
    lowest = 1  # Small whole numbers, so that sums are exact in any order.

    def __init__(self, bench, count=60_000):
        random = rng()
        rows, columns = (random.integers(size, size=count, dtype=np.int32) for size in (ROWS, COLUMNS))
        self.values = random.integers(self.lowest, 4, size=count).astype(np.float32)
        self.expected = scipy.sparse.coo_array((self.values, (rows, columns)), shape=(ROWS, COLUMNS)).tocsr()
        self.triplets = [wp.array(part) for part in (rows, columns, self.values)]
        self.result = with_room(ROWS, COLUMNS, count)
        self.before = to_scipy(self.result)

    def call(self):
        wps.bsr_set_from_triplets(self.result, *self.triplets)

    def is_right(self):
        return equal(self.result, self.expected)

    def is_intact(self):
        return equal(self.result, self.before)


class GrowingTriplets(Triplets):
    """Python replaces the destination's columns and values before the native is called."""

    stands, capturable = False, False

    def __init__(self, bench):
        super().__init__(bench)
        self.result = with_room(ROWS, COLUMNS, ROWS)


class Product(Triplets):
    """z = x y + z, which a second call gets wrong if the first has left z half written."""

    capturable, capacity = False, 60_000

    def __init__(self, bench):
        super().__init__(bench, 12_000)
        self.x, self.y = wps.bsr_from_triplets(ROWS, COLUMNS, *self.triplets), wps.bsr_identity(COLUMNS, float)
        self.expected = (self.expected + self.before).tocsr().sorted_indices()
        self.result = with_room(ROWS, COLUMNS, self.capacity)

    def call(self):
        wps.bsr_mm(self.x, self.y, self.result, beta=1.0)

    def is_intact(self):
        try:
            return super().is_intact()
        except RuntimeError:
            self.result = with_room(ROWS, COLUMNS, self.capacity)  # The old z is lost, and says so.
            raise


class GrowingProduct(Product):
    stands, capacity = False, ROWS


class TripletsWithoutValues(Triplets):
    spares = 0

    def call(self):
        wps.bsr_set_from_triplets(self.result, *self.triplets[:2])
        self.result.values.fill_(1.0)

    def is_right(self):
        return equal(self.result, self.expected.sign())


class Transpose(Triplets):
    native, spares, topology = "wp_bsr_transpose_device", 0, "compact"

    def __init__(self, bench, count=60_000):
        super().__init__(bench, count)
        super().call()
        self.source, self.expected = self.result, self.expected.T.tocsr()
        self.result = with_room(COLUMNS, ROWS, count)
        self.before = to_scipy(self.result)
        del self.triplets

    def call(self):
        wps.bsr_set_transpose(self.result, self.source, topology=self.topology)


class PaddedTranspose(Transpose):
    topology = "padded"

    def __init__(self, bench, count=60_000):
        super().__init__(bench, count)
        self.result = wps.bsr_zeros(COLUMNS, ROWS, float, row_capacity=int(np.diff(self.expected.indptr).max()))

    def is_intact(self):
        return not self.result.row_counts.numpy().any()


class Compress(Triplets):
    native, spares, capturable = "wp_bsr_compress_inplace_device", 2, False
    lowest, block, in_place = 0, (), True

    def __init__(self, bench, count=300_000):
        super().__init__(bench, count)
        blocks = np.multiply.outer(self.values, np.ones(self.block)) if self.block else self.values
        values = wp.array(blocks, dtype=wp.mat44d if self.block else float)
        self.result = wps.bsr_from_triplets(ROWS, COLUMNS, *self.triplets[:2], values, prune_numerical_zeros=False)
        self.before = to_scipy(self.result)
        self.expected.eliminate_zeros()
        assert self.before.nnz > self.expected.nnz

    def call(self):
        wps.bsr_compress(self.result, inplace=self.in_place)


class CompressLargeBlocks(Compress):
    block = (4, 4)


class CompressTopology(Compress):
    in_place = False


CASES = (
    *(Triplets, GrowingTriplets, Product, GrowingProduct, TripletsWithoutValues, Transpose, PaddedTranspose),
    *(Compress, CompressLargeBlocks, CompressTopology),
)
