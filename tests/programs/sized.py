"""Programs whose memory depends on a number, for `vramguard fit`. Usage: sized.py NAME [NUMBER...]"""

import ctypes
import os
import select
import sys
import time
from ctypes import byref, c_size_t, c_uint64

from tests.support import driver
from tests.support.driver import MIB

KIB = 1024


def installed(package):
    """Makes a function look like a library's, so that its caller's line is the one that is named."""

    def move(function):
        function.__code__ = function.__code__.replace(co_filename=f"/site-packages/{package}/memory.py")
        return function

    return move


@installed("buffers")
def try_to_take(size):
    address = c_uint64()
    return address if driver.cuda().cuMemAlloc_v2(byref(address), c_size_t(size)) == 0 else None


@installed("buffers")
def take(size):
    return try_to_take(size) or sys.exit(1)


def free(address):
    driver.call("cuMemFree_v2", address)


def linear(n):
    take(20 * MIB)
    take(n * 8 * KIB)


def from_variable():
    linear(int(os.environ["WORLDS"]))


def square(n):
    take(4 * MIB)
    take(n * 4 * KIB + n * n * 16)


def cube(n):
    take(n**3 * 12)
    assert n < 1000, "the host could not have built it"


def doubling(n):
    take(1 << min(n, 50))


def phases(n):
    """Its peak is in the set-up until the number is large."""
    free(take(40 * MIB))
    take(n * 3 * KIB)
    take(n * KIB)


def sawtooth(n):
    take(n * 16 * KIB + n % 7 * 2 * MIB)


def jumps(n):
    take(n * KIB)
    if n > 9000:
        take(100 * MIB)


def pooled(n):
    for size in (MIB, n * 8 * KIB):
        if driver.cuda().cuMemAllocAsync(byref(c_uint64()), c_size_t(size), None) != 0:
            sys.exit(1)


def scratch_of_a_native(n):
    from tests.programs.standin.binding import Runtime
    from tests.support.paths import PROGRAMS

    warp = Runtime(str(PROGRAMS / "libstandin.so"))
    rows, columns = warp.empty(n), warp.empty(n)
    warp.triplets(rows, columns, warp.empty(1001), warp.empty(n))


def graph_of_a_native(n):
    """Half of its memory is a graph's, which Warp uploads, and drops again if that is refused."""
    from tests.programs.standin.binding import Runtime

    warp = Runtime()
    stream = ctypes.c_void_p(warp.core.wp_cuda_context_get_stream(None))
    graph, executable = ctypes.c_void_p(), ctypes.c_void_p()
    state = warp.empty(n * 24 * KIB)
    driver.call("cuStreamBeginCapture_v2", stream, 1)
    warp.empty(state.count)
    driver.call("cuStreamEndCapture", stream, byref(graph))
    sys.exit(not warp.core.wp_cuda_graph_create_exec(None, stream, graph, byref(executable)))


def two_paths(n):
    """As in cuBLAS, the size decides by which path the same workspace is taken."""
    workspace(n)
    take(n * 8 * KIB)


@installed("buffers")
def workspace(n):
    if n < 100:
        return take(8 * MIB)
    return take(8 * MIB)


def level(_):
    take(MIB)


def huge_and_fixed(n):
    take(40 * MIB)
    take(n * 8 * KIB)


def adapts(n):
    """Takes what workspace there is, as cuDNN's search does."""
    take(n * 8 * KIB)
    for size in range(60, 0, -1):
        if address := try_to_take(size * MIB):
            return free(address)
    return None


def preallocates(n):
    """As JAX does: the driver sees one request, and never a refusal."""
    pool = driver.free_bytes() * 3 // 4
    take(pool)
    if n * 64 * KIB > pool:
        sys.exit("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")


def breaks(n, how):
    """From 20 on: 0 is an error, 1 an error after a refusal that it got over, 2 a crash, and 3 a hang."""
    if how == 1:
        try_to_take(1 << 40)
    take(n * KIB)
    if n < 20:
        return
    if how == 2:
        os.abort()
    if how == 3:
        if os.fork() == 0:
            os.setsid()
        with open("pids", "a") as pids:
            print(os.getpid(), file=pids)
        time.sleep(600)
    raise ValueError("the scene takes no more than 19")


def probes_last(n):
    """Every run ends with a refusal, and some fail."""
    take(n * KIB)
    try_to_take(1 << 40)
    sys.exit(7 if n >= 20 else 0)


def crashes_when_full(n):
    if not try_to_take(n * 8 * KIB):
        os.abort()


def two_workers(n):
    workers = [os.fork() or sys.exit(take(size) and 0) for size in (MIB, n * 8 * KIB)]
    sys.exit(any(os.waitpid(pid, 0)[1] for pid in workers))


class Tensor:
    """From the mock of PyTorch's caching allocator."""

    allocator = None

    @installed("torch")
    def __init__(self, size):
        if Tensor.allocator is None:
            from tests.support.paths import PROGRAMS

            Tensor.allocator = ctypes.CDLL(str(PROGRAMS / "libc10_cuda.so"))
            Tensor.allocator.new_cached_tensor.restype = c_uint64
        self.address = self.allocator.new_cached_tensor(c_size_t(size))
        if not self.address:
            print("torch.OutOfMemoryError", file=sys.stderr, flush=True)
            os._exit(1)

    def __del__(self):
        self.allocator.delete_cached_tensor(c_uint64(self.address))


def transformer(batch, length, steps=3, leak=0):
    """A training loop's tensors: weights, activations with attention's squares, gradients, and Adam's state."""
    width, layers = 384, 6
    shapes = [3 * width * width * 4, 4 * width * width * 4, 4 * width * width * 4, width * 4] * layers
    weights, state, kept = [Tensor(size) for size in shapes], [], []
    row, scores = batch * length * width * 4, batch * length * length * 4 * 6
    for _ in range(steps):
        saved = []
        for _ in range(layers):
            saved += [Tensor(3 * row), Tensor(row)]
            saved.append((Tensor(scores), Tensor(scores))[1])
            saved += [Tensor(4 * row), Tensor(row)]
        gradients = []
        while saved:
            passing = Tensor(4 * row)
            del saved[-5:]
            gradients += [Tensor(size) for size in shapes[:4]]
        del passing
        state = state or [Tensor(size) for size in 2 * shapes]
        scratch = [Tensor(size) for size in shapes]
        del scratch, gradients
        if leak:
            kept.append(Tensor(leak * KIB))  # leaks tensors
    return weights


def idle_cache():
    """Each tensor is too large for the blocks before it, which stay in the cache."""
    for size in range(10, 26, 2):
        Tensor(size * MIB)


def steps(count, leak_until):
    kept = []
    for step in range(count):
        scratch = take(4 * MIB)
        if step < leak_until:
            kept.append(take(MIB))  # leaks buffers
        free(scratch)
    while kept:
        free(kept.pop())


def steps_until_told():
    """Leaks until it reads a line, and then goes on without."""
    kept = []
    while True:
        free(take(MIB))
        if not select.select([sys.stdin], [], [], 0.002)[0]:
            kept.append(take(64 * KIB))  # leaks while watched
        time.sleep(0.002)


def loads(count):
    """Many buffers from one line, with no step between them."""
    for _ in range(count):
        take(MIB)


def history(count):
    """One buffer that is made anew, and larger, in each step."""
    address = take(KIB)
    for step in range(1, count):
        old, address = address, take(step * 256 * KIB)  # swells
        free(old)


if __name__ == "__main__":
    if sys.argv[1] == "two_workers":
        os.register_at_fork(after_in_child=driver.start)
    else:
        driver.start()
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
