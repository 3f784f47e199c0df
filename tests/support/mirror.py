"""Real Newton with a simulated GPU's memory.

Warp computes on the CPU, and each of its arrays also takes as many bytes from the simulated driver, through the shim.
So limits, ballasts and meters act on Newton's real pattern of allocations. What Warp's natives take for themselves is
not mirrored. A capture runs its work once to record the allocations, and undoes what that wrote. A launch gives the
simulated graph its memory, and runs the work again.
"""

import contextlib
import ctypes
import inspect
import os
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p

from tests.support import driver


@contextlib.contextmanager
def _no_stderr():
    kept = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _allow_separate_worlds():
    """Only one check in Warp's Python keeps them off the CPU."""
    from warp._src.fem.geometry import nanogrid

    exec(
        inspect.getsource(nanogrid._normalize_environment_voxels).replace("not device.is_cuda", "False"), vars(nanogrid)
    )


def compile_quickly():
    """Before Newton is imported. Small scenes take longer to compile than to run, unless nothing is optimised."""
    import warp as wp

    wp.config.optimization_level = 1
    wp.config.cpu_compiler_flags = ""
    wp.config.enable_backward = False


def _as_the_guard_raises(kind, message):
    from vramguard._errors import shared_classes

    error = getattr(shared_classes(), kind)(message)
    additions = [explain(error) for explain in vars(shared_classes()).get("explainers", [])]
    error.args = ("\n  ".join([message, *filter(None, additions)]),)
    return error


class Graph:
    def __init__(self, mirror, recorded, work):
        self.mirror, self.recorded, self.work, self.executable = mirror, recorded, work, None

    def __call__(self):
        if self.executable is None:
            self.executable = driver.output_of("cuGraphInstantiateWithFlags", self.recorded, c_uint64(0))
        if driver.cuda().cuGraphLaunch(self.executable, self.mirror.stream) != 0:
            raise _as_the_guard_raises("CapacityError", "wp_cuda_graph_launch: out of memory")
        self.mirror.is_replaying = True
        try:
            self.work()
        finally:
            self.mirror.is_replaying = False

    def __del__(self):
        with contextlib.suppress(Exception):
            driver.cuda().cuGraphExecDestroy(self.executable)
            driver.cuda().cuGraphDestroy(self.recorded)


class Mirror:
    def __init__(self):
        compile_quickly()
        import newton.solvers
        import warp as wp
        from warp._src.context import CpuDefaultAllocator

        wp.config.log_level = wp.LOG_ERROR
        with _no_stderr():  # Warp names each function that the simulated driver lacks.
            wp.init()
        wp.set_device("cpu")
        _allow_separate_worlds()
        assert newton.solvers.SolverImplicitMPM  # The shim loads its own copy of the package as this is imported.
        driver.start()
        self.stream = driver.output_of("cuStreamCreate", 0)
        self.sizes, self.twins, self.captured, self.postponed = {}, {}, set(), []
        self.is_capturing = self.is_replaying = False
        self._allocate, self._deallocate = CpuDefaultAllocator.allocate, CpuDefaultAllocator.deallocate
        CpuDefaultAllocator.allocate = lambda *arguments: self.allocate(*arguments)
        CpuDefaultAllocator.deallocate = lambda *arguments: self.deallocate(*arguments)

        from vramguard.mpm._gpu import Gpu

        Gpu.why_no_graphs = lambda gpu: None
        Gpu.capture = lambda gpu, work: self.capture(work)
        for name in {"vramguard._scene", "_vramguard_shim._scene"} & set(sys.modules):
            sys.modules[name].ordinal_of = lambda device: 0
            sys.modules[name].is_capturing = lambda device: self.is_capturing or self.is_replaying

    def allocate(self, allocator, size):
        twin = c_uint64()
        # What the stepper keeps on the host while it has no solver is a few bytes.
        if (
            size > 64
            and not self.is_replaying
            and driver.cuda().cuMemAllocAsync(byref(twin), c_size_t(size), self.stream)
        ):
            raise _as_the_guard_raises("NativeMemoryError", f"Failed to allocate {size} bytes on device 'cuda:0'")
        address = self._allocate(allocator, size)
        self.sizes[address], self.twins[address] = size, twin
        if self.is_capturing:
            self.captured.add(address)
        return address

    def deallocate(self, allocator, address, size):
        self.sizes.pop(address, None)
        twin = self.twins.pop(address, c_uint64())
        if self.is_capturing and address not in self.captured:
            self.postponed.append(twin)
        else:
            driver.cuda().cuMemFreeAsync(twin, self.stream)
        self.captured.discard(address)
        self._deallocate(allocator, address, size)

    def capture(self, work):
        before = {address: ctypes.string_at(address, size) for address, size in self.sizes.items()}
        recorded = c_void_p()
        driver.call("cuStreamBeginCapture_v2", self.stream, 1)
        self.is_capturing = True
        try:
            work()
        finally:
            self.is_capturing = False
            driver.call("cuStreamEndCapture", self.stream, byref(recorded))
            while self.postponed:
                driver.cuda().cuMemFreeAsync(self.postponed.pop(), self.stream)
            for address in before.keys() & self.sizes.keys() - self.captured:
                ctypes.memmove(address, before[address], len(before[address]))
            self.captured.clear()
        return Graph(self, recorded, work)
