"""A Warp call that finds the device full of another library's idle cache. PyTorch is simulated here."""

import ctypes
import sys
from types import SimpleNamespace

import pytest

from tests.shim.standin_cases import CASES, Bench
from tests.shim.test_graph_admission import standin_graph
from tests.support import driver, shim
from tests.support.driver import MIB, Ballast
from tests.support.launch import call

HOW = {"sim": "l4:1GiB", "loan": 0}


def fill_pytorchs_cache():
    cache = Ballast()
    functions = {"is_initialized": lambda: True, "memory_reserved": lambda device: len(cache.plain)}
    sys.modules["torch"] = SimpleNamespace(cuda=SimpleNamespace(empty_cache=cache.release, **functions))
    return cache


def call_beside_a_full_cache(kind):
    warp = Bench()
    case = CASES["Triplets"](warp)
    work = {"array": lambda: warp.empty(64 * MIB), "native": case.call, "graph": standin_graph()}[kind]
    fill_pytorchs_cache()
    error = shim.error_of(work)
    return [error and str(error), driver.context_error() == 0 and (kind != "native" or case.is_right())]


@pytest.mark.parametrize("kind", ["array", "native", "graph"])
def test_the_cache_is_emptied_and_the_call_succeeds(kind):
    done = call(call_beside_a_full_cache, kind, **HOW)
    assert done.value == [None, True]
    assert done.stderr.count("warning: cuda:0 was full for Warp, so the idle cache of PyTorch was emptied") == 1
    assert call(call_beside_a_full_cache, kind, guard="off", **HOW).value != [None, True]


def allocate_when_the_cache_must_stay(why):
    warp = Bench()
    foreign = driver.output_of("cuStreamCreate", 1)
    cache = fill_pytorchs_cache()
    if why == "capture":
        driver.call("cuStreamBeginCapture_v2", foreign, 2)
    else:
        shim.fail_at(1)
    error = shim.error_of(warp.empty, 64 * MIB)
    if why == "capture":
        driver.call("cuStreamEndCapture", foreign, ctypes.byref(ctypes.c_void_p()))
    return [type(error).__name__, error.needed_bytes, str(error), bool(cache.plain)]


@pytest.mark.parametrize("why", ["capture", "injected"])
def test_otherwise_the_arrays_exception_names_the_holders(why):
    kind, needed, message, cache_stays = call(allocate_when_the_cache_must_stay, why, **HOW).value
    assert (kind, needed, cache_stays) == ("NativeMemoryError", 256 * MIB, True)
    assert message.startswith("Failed to allocate 268435456 bytes on device 'cuda:0': the array needs 256 MiB; ")
    assert "This process holds 1 GiB: " in message


def count_beside_a_full_cache():
    warp = Bench()
    calls = warp.array([0])
    fill_pytorchs_cache()
    return [type(shim.error_of(warp.core.wp_future_count_device, calls.address)).__name__, calls.list()]


def test_a_native_that_nobody_has_read_is_not_run_twice():
    assert call(count_beside_a_full_cache, **HOW).value == ["NativeMemoryError", [1]]
