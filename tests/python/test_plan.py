"""The plan from Python, with and without the preload."""

import ctypes
import gc
import json
import os

import pytest

from tests.support import driver, rates, shim
from tests.support import memory_kinds as kinds
from tests.support.command import vramguard
from tests.support.driver import MIB
from tests.support.launch import call

either_way = pytest.mark.parametrize("preloaded", [True, False], ids=["preloaded", "bare"])


def estimates():
    import vramguard

    seen = [vars(vramguard.estimate(500, 2, body=True, scene=scene)) for scene in (None, "pile")]
    with open("/proc/self/maps") as maps:
        return seen, "libcuda" in maps.read()


@either_way
def test_estimate_needs_no_gpu_and_agrees_with_the_command(preloaded, cache_folder):
    rates.write(cache_folder, ("graphs", 800, 10**9, "pile"))
    seen, has_driver = call(estimates, shim=preloaded, package=True).value
    assert not has_driver
    for estimate, flags in zip(seen, ([], ["--scene", "pile"]), strict=True):
        done = vramguard("plan", "--particles", 500, "--worlds", 2, "--body", "--free", "1B", "--json", *flags)
        assert estimate.items() <= json.loads(done.stdout).items()
    assert [estimate["graph_basis"] for estimate in seen] == ["default", "extrapolated"]


def plans():
    import vramguard

    seen = [vars(vramguard.plan(10_000, worlds)) for worlds in (8, 9)]
    error = shim.error_of(vramguard.plan, 10_000, 40)
    assert isinstance(error, vramguard.MPMMemoryError)
    assert isinstance(error, vramguard.CapacityError)
    os.environ["ALLOY_MPM_MEMORY_CHECK"] = "off"
    return seen, [error.needed_bytes, error.free_bytes, error.worlds_that_fit], vramguard.plan(10_000, 40).mode


@either_way
def test_graphs_eager_and_refused(preloaded):
    done = call(plans, shim=preloaded, package=True, sim="l4:1GiB")
    (graphs, eager), refusal, unchecked = done.value
    assert (graphs["mode"], graphs["notes"], graphs["free_bytes"]) == ("graphs", [], 1 << 30)
    assert (eager["mode"], eager["notes"][0][:11]) == ("eager", "graphs off:")
    assert eager["notes"][0] in done.stderr
    assert (refusal, unchecked) == ([1_200_000_000, 1 << 30, 35], "graphs")


class Dropped:
    """A simulation in a reference cycle, with a pool's buffer and a graph."""

    def __init__(self):
        self.itself = self
        self.address = kinds.take("cuMemAllocAsync", ctypes.c_size_t(256 * MIB), None)
        kinds.graph(128 * MIB)

    def __del__(self):
        driver.call("cuMemFreeAsync", self.address, None)


def after_a_dropped_simulation():
    import vramguard

    driver.start()
    gc.disable()
    before = vramguard.plan(1).free_bytes
    Dropped()
    return before - driver.free_bytes(), before - vramguard.plan(1).free_bytes, before - driver.free_bytes()


@either_way
def test_it_collects_and_trims_first(preloaded):
    assert call(after_a_dropped_simulation, shim=preloaded, package=True, sim="l4:1GiB").value == [384 * MIB, 0, 0]


def complaints():
    import vramguard

    calls = [(0,), (-1,), (5, 0), (2**40, 2**40), (10**30,), (1.5,), ("9",), (True,)]
    errors = [shim.error_of(vramguard.estimate, *arguments) for arguments in calls]
    for keywords in ({"free_bytes": -1}, {"device": -1}, {"scene": "a\0b"}, {"scene": ""}, {"device": 1}):
        errors.append(shim.error_of(lambda keywords=keywords: vramguard.plan(5, **keywords)))
    return [f"{type(error).__name__}: {error}" for error in errors]


def test_bad_input_is_named():
    starts = [
        "ValueError: particles must be 1 or more, not 0",
        "ValueError: particles must be 1 or more, not -1",
        "ValueError: worlds must be 1 or more, not 0",
        "ValueError: 1099511627776 particles in 1099511627776 worlds overflow",
        "ValueError: particles overflows",
        "TypeError: particles must be a whole number, not 1.5",
        "TypeError: particles must be a whole number, not '9'",
        "TypeError: particles must be a whole number, not True",
        "ValueError: free_bytes must be 0 or more",
        "ValueError: device must be",
        "ValueError: a scene's name",
        "ValueError: a scene's name",
        "RuntimeError: there is no usable cuda:1",
    ]
    seen = call(complaints, shim=False, package=True, sim="l4").value
    assert [line[: len(start)] for line, start in zip(seen, starts, strict=True)] == starts
