"""Builds a sparse matrix from 20,000,000 triplets with Warp, on a GPU that is nearly full."""

import numpy as np
import warp as wp
import warp.sparse

COUNT, SIZE = 20_000_000, 10_000

wp.config.log_level = wp.LOG_WARNING
wp.set_device("cuda:0")
rows, columns = (wp.array(part) for part in np.random.default_rng(1).integers(SIZE, size=(2, COUNT), dtype=np.int32))
values = wp.ones(COUNT, dtype=float)
matrix = warp.sparse.bsr_from_triplets(SIZE, SIZE, rows, columns, values)
print(f"with room: {matrix.nnz_sync()} blocks", flush=True)

# Something else takes all but 256 MiB. The build needs about 460.
wp.synchronize()
with wp.ScopedMempool("cuda:0", False):
    ballast = wp.empty(((wp.get_device().free_memory >> 20) - 256, 1 << 20), dtype=wp.uint8)
try:
    warp.sparse.bsr_set_from_triplets(matrix, rows, columns, values)
except MemoryError as error:
    print(f"{type(error).__name__}: {error}\nfreeing memory and calling again", flush=True)
    del ballast
    warp.sparse.bsr_set_from_triplets(matrix, rows, columns, values)
print(f"on a full device: {matrix.offsets.numpy()[SIZE]} blocks")
