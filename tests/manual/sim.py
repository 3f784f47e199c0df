"""The manual's sim.py: a sparse build on the stand-in for Warp. Its arrays fit in 1 GiB, and its scratch does not."""

from standin.binding import Runtime

ROWS, TRIPLETS = 1000, 1 << 20

warp = Runtime("warp.so")
caches = [warp.empty(248 << 20)]


def step():
    rows, columns = warp.array(range(TRIPLETS)), warp.array(range(TRIPLETS))
    offsets = warp.empty(ROWS + 1)
    warp.triplets(rows, columns, offsets, warp.empty(TRIPLETS))
    return offsets.list()[ROWS]


def drop_caches():
    caches.clear()


if __name__ == "__main__":
    print(step(), "blocks")
