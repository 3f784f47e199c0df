"""Real Warp as the fault sweep needs it."""

from contextlib import contextmanager

import numpy as np
import warp as wp

from tests.gpu.cases.names import AUDITED
from tests.support import driver


def rng(seed=1):
    return np.random.default_rng(seed)


class Bench:
    def __init__(self):
        wp.config.log_level = wp.LOG_WARNING
        wp.init()
        self.is_audited = wp.__version__ in AUDITED
        self.core = wp._src.context.runtime.core
        wp.set_device(wp.get_device())  # Makes its context current.
        self._home = wp.get_stream() if wp.get_device().is_cuda else None

    def driver_count(self):
        return driver.pool_used_bytes()

    def poison_free_memory(self):
        """Overwrites what the pool would hand out next, so that a buffer freed in error is no longer right."""
        sizes = [1 << shift for shift in (22, 20, 18, 14, 9) for _ in range(6)]
        [wp.full(size, 255, dtype=wp.uint8) for size in sizes]

    def sorts(self):
        count = 20_000
        keys = wp.array(np.tile(rng().permutation(count), 2), dtype=int)
        wp.utils.radix_sort_pairs(keys, wp.empty_like(keys), count)
        return np.array_equal(keys.numpy()[:count], np.arange(count))

    @contextmanager
    def fresh_sort_cache(self):
        """Warp keeps one for each stream, and frees it with the stream."""
        with wp.ScopedStream(wp.Stream(), sync_exit=True):
            yield

    def elsewhere(self):
        """For preparing an object without filling the sort cache that its rebuild will use."""
        return wp.ScopedStream(self._home, sync_exit=True)
