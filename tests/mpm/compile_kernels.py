"""Fills Warp's cache with the kernels of the Newton tests, one process for each kind of scene, all at once.

Usage: python -m tests.mpm.compile_kernels

Warp compiles a kernel at its first launch, one at a time, and tests that start together would each do so.
"""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.gpu.cases.names import MAIN
from tests.support import launch


def cube(graphs):
    from tests.programs import mpm_cube

    (mpm_cube.run_as_graphs if graphs else mpm_cube.run_eagerly)(8, 3)


def scene(name, worlds, mode):
    from tests.mpm.stage import enter, stepper_for

    stepper_for(enter()[0][name](8, worlds), mode, substeps=2).step()


def reserved_scene(name, worlds):
    """The same kernels as a Stepper's graphs, without waiting for those of the eager solver that it makes first."""
    from tests.mpm.stage import enter

    scenes, capture = enter()
    made = scenes[name](8, worlds)
    solver = made.make_solver(max_active_cell_count=1024)
    made.run_period(solver, made.states, 2)
    capture(lambda: made.run_period(solver, made.states, 2))()


def rigid():
    from tests.programs.rigid_worlds import Worlds

    Worlds(64).run_as_graphs(1)


JOBS = [
    ("cube", False),
    ("cube", True),
    ("scene", "Pile", 2, "eager"),
    ("reserved_scene", "Pile", 2),
    ("scene", "Plough", 1, "eager"),
    ("reserved_scene", "Plough", 1),
    ("rigid",),
]


def _run(job):
    from tests.mpm import compile_kernels  # Under this name, and not `__main__`, the new process finds the function.

    start = time.monotonic()
    function = getattr(compile_kernels, job[0])
    done = launch.attempt(function, *job[1:], warp=MAIN, shim=False, package=True, timeout=1500)
    print(*job, f"{time.monotonic() - start:.0f} s", done.stderr[-2000:] if done.returncode else "ok", flush=True)
    return done.returncode != 0


if __name__ == "__main__":
    with ThreadPoolExecutor(len(JOBS)) as pool:
        raise SystemExit(any(list(pool.map(_run, JOBS))))
